from kernelproof.reference.ops.depthwise_im2col import depthwise_im2col
from kernelproof.validation.diagnose.known_bugs.im2col import patch_bugs

KNOWN_BUGS = patch_bugs(depthwise_im2col)
