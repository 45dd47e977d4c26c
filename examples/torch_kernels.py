"""torch's own kernels for the data-moving, elementwise and pooling ops, as a user's kernels.

The float ones pass. The quantized add rounds ties one way in its vector loop and another in its
tail, on processors where torch has such a loop, and `kernelproof check` shows it.
"""

import warnings

import torch
from torch.nn import functional

import kernelproof as kp

FLOATS = {"backend": "torch", "dtypes": ["F32", "F16", "BF16"], "strided": True}
FUNCTIONS = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}
FUNCTIONS |= {"min": torch.minimum, "max": torch.maximum, "power": torch.pow}


@kp.kernel(kp.Elementwise, when={"kind": list(FUNCTIONS)}, in_place=True, nan="propagate", **FLOATS)
def float_elementwise(device, op, a, b, out):
    FUNCTIONS[op.kind](a.array, b.array, out=out.array)


@kp.kernel(kp.Concatenate, empty=True, **FLOATS)
def float_cat(device, op, *tensors):
    *inputs, out = (tensor.array for tensor in tensors)
    # With `out=`, torch 2.13 leaves a padded 1x1x2 output unwritten if one input is empty.
    out.copy_(torch.cat(inputs, op.axis))


PATCHES = {"layout": "NCHW", "groups": 1, "bias": False, "ceil_mode": False, "symmetric_pad": True}


@kp.kernel(kp.Im2Col, when=PATCHES, **FLOATS)
def float_unfold(device, op, src, dst):
    dst.array.copy_(functional.unfold(src.array, op.kernel, op.dilation, op.pad[::2], op.stride).mT)


def pads_at_most_half(op, *tensors):
    return op.kernel and op.pad.top * 2 <= op.kernel.height and op.pad.left * 2 <= op.kernel.width


POOLS = {"kind": ["max", "avg"], "symmetric_pad": True}


@kp.kernel(kp.Pooling, when=POOLS, where=pads_at_most_half, nan="propagate", **FLOATS)
def float_pool(device, op, src, dst):
    order = (0, 1, 2, 3) if op.layout == "NCHW" else (0, 3, 1, 2)
    window = src.array.permute(order), op.kernel, op.stride, op.pad[::2]
    if op.kind == "max":
        pooled = functional.max_pool2d(*window, ceil_mode=op.ceil_mode)
    else:
        pooled = functional.avg_pool2d(*window, op.ceil_mode, not op.exclude_padding)
    dst.array.permute(order).copy_(pooled)


@kp.kernel(
    kp.Elementwise, backend="torch:cpu", dtypes=["QASYMM8"], when={"kind": "add"}, broadcast=False
)
def quantized_add(device, op, a, b, out):
    with warnings.catch_warnings(action="ignore"):  # quantized tensors are deprecated
        x, y = (
            torch._make_per_tensor_quantized_tensor(t.array, t.scale, t.zero_point) for t in (a, b)
        )
        out.array.copy_(torch.ops.quantized.add(x, y, out.scale, out.zero_point).int_repr())
