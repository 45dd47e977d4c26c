"""Sums whose values are right, and which touch memory that they must not."""

import torch
import triton
import triton.language as tl

import kernelproof as kp


@triton.jit
def _add(x, y, z, count, SHIFT: tl.constexpr, MORE: tl.constexpr):
    at = tl.arange(0, 64)
    unused = tl.load(y + at + SHIFT, mask=at < count, volatile=True)
    total = tl.load(x + at, mask=at < count) + tl.load(y + at, mask=at < count)
    tl.store(z + at, tl.where(count < 0, unused, total), mask=at < count + MORE)


def _declared(name, shift, more):
    @kp.kernel(kp.Elementwise, backend="torch:cuda", name=name)
    def add(device, op, x, y, z):
        _add[(1,)](x.array, y.array, z.array, z.size, shift, more)

    return add


overread = _declared("overread", 1, 0)
underread = _declared("underread", -1, 0)
overrun = _declared("overrun", 0, 1)


def _plain(x, y):
    return x + y


@kp.matches(_plain, inputs={"x": "n", "y": "n"}, backend="torch:cuda")
def own_overrun(x, y):
    z = torch.empty_like(x)
    _add[(1,)](x, y, z, len(z), 0, 1)
    return z


@kp.matches(_plain, inputs={"x": "n", "y": "n"}, backend="torch:cuda")
def own_overread(x, y):
    staged, z = torch.zeros_like(y).copy_(y), torch.empty_like(x)
    _add[(1,)](x, staged, z, len(z), 1, 0)
    return z


@kp.matches(_plain, inputs={"x": "n", "y": "n"}, backend="torch:cuda")
def own_unwritten(x, y):
    _add[(1,)](x, torch.empty_like(y), torch.empty_like(x), len(x), 0, 0)
    return x + y
