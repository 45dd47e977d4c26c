"""Kernels on an NVIDIA GPU's fast exp, log and division. `wrong_` ones have a planted fault."""

import torch
import triton
import triton.language as tl

import kernelproof as kp

FLOATS = {"backend": "torch:cuda", "dtypes": ["F32", "F16", "BF16"]}
BLOCK = 1024


@triton.jit
def exponential(x, FAULT: tl.constexpr):
    return tl.exp2(x * 1.4427) if FAULT == "log2e" else tl.exp(x)


@triton.jit(do_not_specialize=["x", "y", "n"])
def rows(x, y, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    first, lanes = tl.program_id(0).to(tl.int64) * n, tl.arange(0, BLOCK)
    peak, total = float("-inf"), 0.0
    for start in range(0, n, BLOCK):
        v = tl.load(x + first + start + lanes, start + lanes < n, float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(v))
        base = tl.where(higher == float("-inf"), 0.0, higher)
        if FAULT != "rescale":
            total *= exponential(peak - base, FAULT)
        total += tl.sum(exponential(v - base, FAULT))
        peak = higher
    for start in range(0, n, BLOCK):
        v = tl.load(x + first + start + lanes, start + lanes < n).to(tl.float32)
        tl.store(y + first + start + lanes, exponential(v - peak, FAULT) / total, start + lanes < n)


def softmax(name, fault):
    def adapter(device, op, x, y):
        n = x.shape[-1]
        rows[(x.size // n,)](x.array, y.array, n, BLOCK, fault)

    return kp.kernel(kp.Softmax, name=name, when={"axis": -1}, **FLOATS)(adapter)


online = softmax("online", None)
wrong_constant = softmax("wrong_constant", "log2e")
wrong_rescaling = softmax("wrong_rescaling", "rescale")


@kp.kernel(kp.Softmax, **FLOATS)
def torch_softmax(device, op, x, y):
    y.array.copy_(torch.softmax(x.array, op.axis))


@triton.jit(do_not_specialize=["a", "b", "out", "n"])
def quotients(a, b, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(a + places, places < n), tl.load(b + places, places < n)
    tl.store(out + places, x.to(tl.float32) / y.to(tl.float32), places < n)


@kp.kernel(kp.Elementwise, when={"kind": "div"}, broadcast=False, **FLOATS)
def divide(device, op, a, b, out):
    quotients[(triton.cdiv(out.size, BLOCK),)](a.array, b.array, out.array, out.size, BLOCK)


@triton.jit
def waiting(flag):
    turns = 0
    while tl.load(flag, volatile=True) == 0:
        turns += 1
    tl.store(flag, turns)


@kp.kernel(kp.Elementwise, when={"kind": "div"}, **FLOATS)
def wrong_for_ever(device, op, a, b, out):
    waiting[(1,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
