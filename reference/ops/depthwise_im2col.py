import numpy as np

from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.im2col import as_matrix, patches
from kernelproof.tensors import Tensor, TensorSpec


def depthwise_im2col(
    calc: Calculator, op: DepthwiseIm2Col, image: Tensor, output: TensorSpec
) -> Expected:
    rows = np.repeat(patches(calc, op, image), op.depth_multiplier, axis=1)
    return calc.copy(as_matrix(rows, op.bias, output), output.dtype)
