"""A Triton kernel on fenced CUDA tensors. It needs an NVIDIA GPU and a CUDA build of torch."""

import triton
import triton.language as tl

import kernelproof as kp

BLOCK = 256


@triton.jit
def add_kernel(a, b, total, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    x, y = tl.load(a + offsets, mask=inside), tl.load(b + offsets, mask=inside)
    tl.store(total + offsets, x + y, mask=inside)


@kp.kernel(
    kp.Elementwise,
    backend="torch:cuda",
    dtypes=["F32", "F16", "BF16"],
    when={"kind": "add"},
    broadcast=False,
    in_place=True,
    tile=BLOCK,
)
def triton_add(device, op, a, b, total):
    grid = (triton.cdiv(total.size, BLOCK),)
    add_kernel[grid](a.array, b.array, total.array, total.size, BLOCK=BLOCK)
