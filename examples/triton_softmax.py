"""A Triton softmax with its backward pass, against torch's. It needs `pip install triton`.

Without a GPU it runs in Triton's interpreter.
"""

import torch
import triton
import triton.language as tl

import kernelproof as kp


@triton.jit
def forward_kernel(x, y, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + places, mask=inside, other=-float("inf")).to(tl.float32)
    shares = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, shares / tl.sum(shares, 0), mask=inside)


@triton.jit
def backward_kernel(y, dy, dx, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + columns, columns < n
    shares = tl.load(y + places, mask=inside, other=0).to(tl.float32)
    upstream = tl.load(dy + places, mask=inside, other=0).to(tl.float32)
    tl.store(dx + places, shares * (upstream - tl.sum(shares * upstream, 0)), mask=inside)


def by_rows(kernel, *inputs):
    out = torch.empty(inputs[0].shape, dtype=inputs[0].dtype, device=inputs[0].device)
    rows, n = out.shape
    assert n <= 16_384, "a row must fit in one block"
    kernel[(rows,)](*(x.contiguous() for x in inputs), out, n, BLOCK=triton.next_power_of_2(n))
    return out


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = by_rows(forward_kernel, x)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, dy):
        return by_rows(backward_kernel, *ctx.saved_tensors, dy)


@kp.matches(
    lambda x: x.softmax(-1),
    inputs={"x": "rows n"},
    backend=["torch:cpu", "torch:cuda"],
    dtypes=["F32", "BF16"],
    backward=True,
)
def triton_softmax(x):
    return Softmax.apply(x)
