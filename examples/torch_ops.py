"""torch's own matmul, conv2d and softmax, checked as a user's kernels.

kernelproof check examples/torch_ops.py                        # on the CPU
kernelproof check examples/torch_ops.py --backend torch:cuda
"""

import torch
from torch.nn import functional

import kernelproof as kp

FLOATS = ["F32", "F16", "BF16"]
# The BF16 dot-product instructions of x86 processors take subnormals for zero.
DOTS = {
    "backend": "torch",
    "dtypes": FLOATS,
    "strided": True,
    "empty": True,
    "flush_subnormals": True,
}

# On a GPU torch may by default keep partial sums in the tensors' own type. A kernel that leaves
# this on is declared once for each type: dtypes="F16" with accumulate="F16", and dtypes="BF16" with
# accumulate="BF16". One that allows TF32 declares multiply="TF32".
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


@kp.kernel(kp.MatMul, **DOTS)
def torch_matmul(device, op, a, b, *rest):
    *bias, out = rest
    product = a.array @ b.array
    out.array.copy_(product + bias[0].array.squeeze() if bias else product)


def has_weights(op, image, weights, *rest):
    return weights.size > 0


@kp.kernel(kp.Conv2d, where=has_weights, **DOTS)
def torch_conv2d(device, op, *tensors):
    arrays = [tensor.array for tensor in tensors]
    if op.layout == "NHWC":
        arrays = [a.permute(0, 3, 1, 2) if a.dim() == 4 else a for a in arrays]
    image, *parameters, out = arrays
    image = functional.pad(image, (op.pad.left, op.pad.right, op.pad.top, op.pad.bottom))
    geometry = {"stride": op.stride, "dilation": op.dilation, "groups": op.groups}
    # cuDNN may choose Winograd or FFT, which are no dot products and not exact on small integers.
    with torch.backends.cudnn.flags(enabled=False):
        out.copy_(functional.conv2d(image, *parameters, **geometry))


@kp.kernel(kp.Softmax, backend="torch", dtypes=FLOATS, strided=True, empty=True, nan="propagate")
def torch_softmax(device, op, x, out):
    out.array.copy_(torch.softmax(x.array, op.axis))
