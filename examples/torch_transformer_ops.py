"""torch's own activations, norms, reductions and gathers, checked as a user's kernels.

kernelproof check examples/torch_transformer_ops.py                        # on the CPU
kernelproof check examples/torch_transformer_ops.py --backend torch:cuda
"""

import torch
from torch.nn import functional

import kernelproof as kp

VIEWS = ["padded", "permuted", "stepped", "expanded"]  # torch has no negative strides
TORCH = {"backend": "torch", "dtypes": ["F32", "F16", "BF16"], "strided": VIEWS}

ACTIVATIONS = {
    "relu": functional.relu,
    "bounded_relu(6)": functional.relu6,
    "leaky_relu(0.01)": functional.leaky_relu,
    "abs": torch.abs,
    "square": torch.square,
    "sqrt": torch.sqrt,
    "logistic": torch.sigmoid,
    "tanh(1,1)": torch.tanh,
    "soft_relu": functional.softplus,
    "elu(1)": functional.elu,
    "hard_swish": functional.hardswish,
    "gelu": functional.gelu,
    "swish(1)": functional.silu,
}


@kp.kernel(kp.Activate, when={"activation": list(ACTIVATIONS)}, nan="propagate", **TORCH)
def torch_activate(device, op, x, out):
    out.array.copy_(ACTIVATIONS[str(op.activation)](x.array))


@kp.kernel(kp.Norm, when={"kind": "layer"}, **TORCH)
def torch_layer_norm(device, op, x, *rest):
    *affine, out = (tensor.array for tensor in rest)
    out.copy_(functional.layer_norm(x.array, x.shape[-1:], *affine, eps=op.epsilon))


@kp.kernel(kp.Norm, when={"kind": "rms", "inputs": [1, 2]}, **TORCH)
def torch_rms_norm(device, op, x, *rest):
    *weight, out = (tensor.array for tensor in rest)
    out.copy_(functional.rms_norm(x.array, x.shape[-1:], *weight, eps=op.epsilon))


@kp.kernel(kp.Reduce, nan="propagate", ties="first", **TORCH)
def torch_reduce(device, op, x, out):
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(op.kind, op.kind))
    out.array.copy_(function(x.array, op.axis, op.keepdims))


@kp.kernel(kp.Gather, when={"index_type": kp.ANY}, **TORCH)
def torch_gather(device, op, data, indices, out):
    out.array.copy_(data.array.index_select(op.axis, indices.array.flatten()).view(out.shape))
