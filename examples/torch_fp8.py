"""torch's own FP8 casts, `_scaled_mm` and `_int_mm`, checked as a user's kernels.

kernelproof check examples/torch_fp8.py                        # on the CPU
kernelproof check examples/torch_fp8.py --backend torch:cuda   # on a GPU with FP8, such as an H100
"""

import torch

import kernelproof as kp

FLOATS = ["F32", "F16", "BF16"]
FP8 = ["F8E4M3", "F8E5M2"]


def scales(tensor):
    """In the shape that broadcasts against the tensor, and on its device."""
    shape = [-1 if axis == tensor.channel_axis else 1 for axis in range(len(tensor.shape))]
    return torch.tensor(tensor.scale, device=tensor.array.device).view(shape)


# Whether torch's cast to F8E4M3 saturates depends on its release, so the clamp is written out.
@kp.kernel(
    kp.Quantize,
    backend="torch",
    dtypes=FLOATS,
    out_dtypes=FP8,
    per_channel=True,
    where=lambda op, x, out: op.saturate or out.dtype == "F8E5M2",
)
def torch_quantize(device, op, x, out):
    codes, largest = x.array.float() / scales(out), torch.finfo(out.array.dtype).max
    out.array.copy_(codes.clamp(-largest, largest) if op.saturate else codes)


@kp.kernel(kp.Dequantize, backend="torch", dtypes=FP8, out_dtypes=FLOATS, per_channel=True)
def torch_dequantize(device, op, x, out):
    out.array.copy_(x.array.float() * scales(x))


def scaled_mm(a, b, rest, fast=False):
    *bias, out = (tensor.array for tensor in rest)
    rows, columns = scales(a), scales(b)
    if a.channel_axis is not None or b.channel_axis is not None:  # it takes both or neither
        rows, columns = rows.expand(a.shape[0], 1), columns.expand(1, b.shape[1])
    column_major = b.array.t().clone(memory_format=torch.contiguous_format).t()
    factors = a.array, column_major, rows.contiguous(), columns.contiguous()
    out.copy_(torch._scaled_mm(*factors, *bias, out_dtype=out.dtype, use_fast_accum=fast))


SCALED_MM = {"dtypes": FP8, "out_dtypes": FLOATS, "when": {"rank": 2}}


@kp.kernel(
    kp.MatMul,
    backend="torch:cpu",
    **SCALED_MM,
    per_channel=torch.__version__ >= "2.13",  # 2.11 raises an error for a scale for each row
    flush_subnormals=["BF16"],  # as x86's BF16 instructions do; FP8 subnormals must still count
)
def torch_scaled_mm(device, op, a, b, *rest):
    # On processors with AMX torch calls oneDNN, which raises that error too.
    is_per_tensor = a.channel_axis is None and b.channel_axis is None
    with torch.backends.mkldnn.flags(enabled=is_per_tensor, allow_tf32=None):
        scaled_mm(a, b, rest)


def cuda_takes(op, a, b, *rest):
    """torch raises an error for the others."""
    *bias, out = rest
    return "F8E4M3" in (a.dtype, b.dtype) and not (bias and out.dtype == "F32")


# Hopper's FP8 matrix units keep only 13 fraction bits of a sum.
ON_HOPPER = SCALED_MM | {
    "backend": "torch:cuda",
    "sizes": {"k": kp.Multiple(16), "n": kp.Multiple(16)},
    "per_channel": True,
    "where": cuda_takes,
    "alignment": 16,
    "accumulate": "FP22",
}


@kp.kernel(kp.MatMul, **ON_HOPPER, promote_every=128)
def torch_scaled_mm_cuda(device, op, a, b, *rest):
    scaled_mm(a, b, rest)


@kp.kernel(kp.MatMul, **ON_HOPPER)
def torch_scaled_mm_fast(device, op, a, b, *rest):
    try:
        scaled_mm(a, b, rest, fast=True)
    except RuntimeError as error:
        if "CUBLAS_STATUS_NOT_SUPPORTED" not in str(error):
            raise
        # That happens on a few products with a scale for each row and a K of several thousand.
        raise kp.Unsupported("cuBLAS has no kernel for this product") from None


@kp.kernel(kp.MatMul, backend="torch:cpu", dtypes="QSYMM8", out_dtypes="S32", when={"rank": 2})
def torch_int_mm(device, op, a, b, out):
    out.array.copy_(torch._int_mm(a.array, b.array))
