"""Right kernels, written in ways that differ in their roundings. None may be blamed."""

import math
from functools import partial

import numpy as np
import plain

import kernelproof as kp

F32 = np.float32
FLOATS, QUANTIZED = ["F32", "F16"], ["QASYMM8", "QASYMM8_SIGNED"]
RIGHT = []


def right(name, op, dtypes, when, **facts):
    def declare(function):
        RIGHT.append(
            kp.kernel(op, backend="numpy", name=name, dtypes=dtypes, when=when, **facts)(function)
        )

    return declare


def window_terms(op, src, values):
    """The terms of each window along the last axis, and the divisor."""
    image = plain.nchw(values, op)
    kernel = op.window(*image.shape[2:])
    cells, inside, padded = plain.taps(op, image, kernel, 0, None)
    count = (inside if op.exclude_padding else padded).sum(axis=(-2, -1))
    return cells.reshape(*cells.shape[:4], math.prod(kernel)), count


def in_layout(op, pooled):
    return pooled if op.layout == "NCHW" else pooled.transpose(0, 2, 3, 1)


def serial(terms, dtype=F32):
    return terms.cumsum(-1, dtype)[..., -1]


def in_four_lanes(terms):
    return serial(np.stack([serial(terms[..., i::4]) for i in range(min(4, terms.shape[-1]))], -1))


MEANS = {
    "forward": lambda terms, n: serial(terms) / n,
    "backward": lambda terms, n: serial(terms[..., ::-1]) / n,
    "pairwise": lambda terms, n: terms.sum(-1) / n,
    "lanes": lambda terms, n: in_four_lanes(terms) / n,
    "reciprocal": lambda terms, n: serial(terms) * (F32(1) / n),
    "prescaled": lambda terms, n: serial(terms * (F32(1) / n)[..., None]),
    "in_f64": lambda terms, n: (serial(terms, np.float64) / n).astype(F32),
}


def mean_pooling(mean, _device, op, src, dst):
    terms, count = window_terms(op, src, plain.real(src))
    pooled = mean(terms if op.kind == "avg" else terms * terms, count.astype(F32))
    plain.store(dst, in_layout(op, pooled if op.kind == "avg" else np.sqrt(pooled)))


for name, mean in MEANS.items():
    right(f"mean_{name}", kp.Pooling, FLOATS + QUANTIZED, {"kind": ["avg", "l2"]})(
        partial(mean_pooling, mean)
    )


@right("mean_in_f16", kp.Pooling, ["F16"], {"kind": "avg"}, accumulate="F16")
def _(device, op, src, dst):
    terms, count = window_terms(op, src, src.array)
    dst.array[...] = in_layout(op, serial(terms, np.float16) / count.astype(F32))


LINEAR = {"kind": ["add", "mul"], "activation": ["linear(1.5,-0.75)", "linear(0.3,0.1)"]}


@right("linear_fused", kp.Elementwise, FLOATS, LINEAR)
def _(device, op, a, b, dst):
    result = plain.FUNCTIONS[op.kind](plain.real(a), plain.real(b)).astype(np.float64)
    dst.array[...] = (result * op.activation.a + op.activation.b).astype(F32)


@right("linear_in_own_type", kp.Elementwise, FLOATS, LINEAR)
def _(device, op, a, b, dst):
    factor, offset = (dst.array.dtype.type(p) for p in (op.activation.a, op.activation.b))
    dst.array[...] = plain.FUNCTIONS[op.kind](a.array, b.array) * factor + offset


def put(dst, codes):
    dst.array[...] = np.clip(codes, *dst.dtype.limits)


TIES = {
    "even": np.rint,
    "away": lambda x: np.trunc(x + np.copysign(0.5, x.astype(np.float64))),
    "up": lambda x: np.floor(x.astype(np.float64) + 0.5),
}
SUMS = {"kind": ["add", "sub", "mul", "max"]}


def with_tie_rule(rule, _device, op, a, b, dst):
    steps = plain.FUNCTIONS[op.kind](plain.real(a), plain.real(b)) / F32(dst.scale)
    put(dst, rule(np.asarray(steps)) + dst.zero_point)


for name, rule in TIES.items():
    types = [*QUANTIZED, "QSYMM16"]
    right(f"ties_{name}", kp.Elementwise, types, SUMS)(partial(with_tie_rule, rule))
    right(f"ties_{name}_declared", kp.Elementwise, types, SUMS, rounding=name)(
        partial(with_tie_rule, rule)
    )


@right("zero_points_folded", kp.Elementwise, QUANTIZED, {"kind": "add"})
def _(device, op, a, b, dst):
    x, y = (F32(t.scale) * (F32(1) / F32(dst.scale)) for t in (a, b))
    bias = F32(dst.zero_point) - x * F32(a.zero_point) - y * F32(b.zero_point)
    put(dst, np.rint(a.array * x + (b.array * y + bias)))


def rescaled(integers, factor):
    """As in gemmlowp: a rounding multiply by a 31-bit fraction, then a rounding right shift."""
    fraction, exponent = math.frexp(factor)
    product = (integers.astype(object) << max(exponent, 0)) * round(fraction * 2**31)
    high = np.asarray((product + (1 << 30)) >> 31, np.int64)
    shift = max(-exponent, 0)
    return np.sign(high) * ((np.abs(high) + (1 << shift >> 1)) >> shift)


def centred(tensor):
    return tensor.array.astype(np.int64) - tensor.zero_point


FIXED = {"requantization": "fixed"}


@right("add_fixed_point", kp.Elementwise, QUANTIZED, {"kind": "add"}, **FIXED)
def _(device, op, a, b, dst):
    common = 2 * max(a.scale, b.scale)
    total = sum(rescaled(centred(t) << 20, t.scale / common) for t in (a, b))
    put(dst, rescaled(total, common / 2**20 / dst.scale) + dst.zero_point)


@right("mul_fixed_point", kp.Elementwise, QUANTIZED, {"kind": "mul"}, **FIXED)
def _(device, op, a, b, dst):
    put(dst, rescaled(centred(a) * centred(b), a.scale * b.scale / dst.scale) + dst.zero_point)


@right("concatenate_fixed_point", kp.Concatenate, QUANTIZED, {}, **FIXED)
def _(device, op, *tensors):
    *inputs, dst = tensors
    parts = [rescaled(centred(t), t.scale / dst.scale) for t in inputs]
    put(dst, np.concatenate(parts, op.axis) + dst.zero_point)


@right("mean_fixed_point", kp.Pooling, QUANTIZED, {"kind": "avg", "kernel": None}, **FIXED)
def _(device, op, src, dst):
    terms, count = window_terms(op, src, centred(src))
    total = rescaled(terms.sum(-1), src.scale / dst.scale / count.item())
    put(dst, in_layout(op, total) + dst.zero_point)
