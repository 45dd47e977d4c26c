"""torch's own attention and rotary embedding, checked as a user's kernels.

kernelproof check examples/torch_attention.py                        # on the CPU
kernelproof check examples/torch_attention.py --backend torch:cuda   # FlashAttention too
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import kernelproof as kp

FLOATS = ["F32", "F16", "BF16"]
BATCHES = range(1, 65536)  # on a GPU, torch 2.11 cannot launch attention on a larger one


@kp.kernel(kp.RoPE, backend="torch", dtypes=FLOATS, strided=["padded", "permuted"])
def torch_rope(device, op, x, cos, sin, out):
    tables = (table.array.expand(x.shape[0], -1, -1) for table in (cos, sin))
    options = {"interleaved": op.interleaved, "rotary_embedding_dim": 2 * cos.shape[1]}
    out.array.copy_(torch.onnx.ops.rotary_embedding(x.array, *tables, **options))


@kp.kernel(
    kp.Attention,
    backend="torch",
    dtypes=FLOATS,
    when={"causal": [None, "top_left"], "window": None, "softcap": None},
    where=lambda op, *tensors: not (op.causal and len(tensors) == 5),  # a mask, or is_causal
    sizes={"b": BATCHES},
    alignment=16,  # on a GPU, it crashes on some masked cases whose tensors are less aligned
)
def torch_attention(device, op, *tensors):
    *inputs, out = (tensor.array for tensor in tensors)
    options = {"is_causal": bool(op.causal), "scale": op.score_scale, "enable_gqa": True}
    out.copy_(scaled_dot_product_attention(*inputs, **options))


@kp.kernel(
    kp.Attention,
    backend="torch",
    dtypes=["F16", "BF16"],
    when={"causal": [None, "top_left"], "window": None, "softcap": None},
    sizes={"d": range(8, 257, 8), "b": BATCHES},
    where=lambda op, q, k, v, out: (
        k.shape == v.shape and (not op.causal or q.shape[2] == k.shape[2])
    ),
)
def torch_flash_attention(device, op, q, k, v, out):
    options = {"is_causal": bool(op.causal), "scale": op.score_scale, "enable_gqa": True}
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        out.array.copy_(scaled_dot_product_attention(q.array, k.array, v.array, **options))
