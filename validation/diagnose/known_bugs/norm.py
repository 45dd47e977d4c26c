from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.formats import F16
from kernelproof.reference.bounds.interval import Interval, where
from kernelproof.reference.ops.norm import moments, norm, scaled
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)

_WIDTHS = (4, 8, 16, 32, 64, 128, 256)


def _with_variance(
    change: Callable[..., Interval | None], calc: Calculator, op: Any, x: Tensor, *others: Any
) -> Interval | None:
    """`change(wide, op, x, variance)` gives what the kernel takes for the variance."""
    wide, (deviation, variance) = calc.accumulator, moments(calc, op, x)
    if (taken := change(wide, op, x, variance)) is None:
        return None
    result = scaled(calc, deviation, wide.rsqrt(wide.add(taken, op.epsilon)), others[:-1])
    # A variance below zero explains any value. Unlike a free result, that counts as a match.
    lost = (taken.lo + op.epsilon <= 0) & ~np.asarray(variance.free)
    return where(lost, Interval(result.exact, np.array(-np.inf), np.array(np.inf), True), result)


def _in_one_pass(wide: Calculator, op: Any, x: Tensor, variance: Interval) -> Interval | None:
    if op.kind != "layer":
        return None
    squares, mean = wide.mean(wide.square(x), keepdims=True), wide.mean(x, keepdims=True)
    return variance.joined(wide.sub(squares, wide.square(mean)))


def _unbiased(wide: Calculator, _op: Any, x: Tensor, variance: Interval) -> Interval:
    return wide.div(wide.mul(variance, x.shape[-1]), x.shape[-1] - 1)


def _squared_in_f16(_wide: Calculator, op: Any, x: Tensor, variance: Interval) -> Interval | None:
    if x.dtype != "F16":
        return None
    rows = x.array.astype(np.float64)
    rows = rows - rows.mean(-1, keepdims=True) * (op.kind == "layer")
    overflows = np.isinf(F16.round(rows**2)).any(-1, keepdims=True)
    rounded = variance.widened(3 * F16.unit_roundoff * variance.hi + F16.smallest)
    return where(overflows, Interval.point(np.inf), rounded)


def _spare_lanes(width: int | None, length: int) -> int:
    """Without a width, the block is the next power of two."""
    return -length % (width or 1 << (length - 1).bit_length())


def _with_spare_lanes(
    width: int | None, wide: Calculator, op: Any, x: Tensor, variance: Interval
) -> Interval | None:
    """Each was loaded as 0, and so lies as far from the mean as 0 does."""
    if op.kind != "layer":
        return None
    share = _spare_lanes(width, x.shape[-1]) / x.shape[-1]
    return wide.add(variance, wide.mul(wide.square(wide.mean(x, keepdims=True)), share))


def _over_the_block(width: int | None, calc: Calculator, op: Any, *tensors: Any) -> Interval:
    *inputs, output = tensors
    length = output.shape[-1]
    pad = (0, _spare_lanes(width, length))
    padded = (np.pad(t.array, [(0, 0)] * (t.array.ndim - 1) + [pad]) for t in inputs)
    whole = norm(calc, op, *map(with_values, inputs, padded), output)
    return whole.moved(lambda rows: rows[..., :length])


def _epsilon_outside(calc: Calculator, op: Any, x: Tensor, *others: Any) -> Interval:
    wide, (deviation, variance) = calc.accumulator, moments(calc, op, x)
    scale = wide.div(1.0, wide.add(wide.sqrt(variance), op.epsilon))
    return scaled(calc, deviation, scale, others[:-1])


def _with_epsilon(epsilon: float, op: Any, *inputs: Tensor) -> Arguments:
    return (op.replace(epsilon=epsilon), *inputs) if epsilon != op.epsilon else None


def _of_kind(kind: str, op: Any, *inputs: Tensor) -> Arguments:
    return (op.replace(kind=kind), *inputs) if kind != op.kind else None


def _with_weight(change: Callable[[Any], Any], op: Any, x: Tensor, *affine: Tensor) -> Arguments:
    if not affine:
        return None
    weight = with_values(affine[0], change(affine[0].array).astype(x.array.dtype))
    return op, x, weight, *affine[1:]


_CHANGES = {
    "leaves out epsilon": partial(_with_epsilon, 0.0),
    "has an epsilon of its own": [partial(_with_epsilon, e) for e in (1e-5, 1e-6, 1e-8, 1e-12)],
    "does not subtract the mean": partial(_of_kind, "rms"),
    "subtracts the mean, as a layer norm does": partial(_of_kind, "layer"),
    "leaves out the weight": partial(_with_weight, np.ones_like),
    "multiplies by 1 + weight": partial(_with_weight, lambda weight: 1 + weight),
    "leaves out the bias": lambda op, *inputs: (op, *inputs[:2]) if inputs[2:] else None,
}
KNOWN_BUGS = {
    "takes the variance as mean(x^2) - mean^2, which cancels": partial(
        _with_variance, _in_one_pass
    ),
    "divides the sum of squares by n - 1": partial(_with_variance, _unbiased),
    "takes the squares in F16, where they overflow or vanish": partial(
        _with_variance, _squared_in_f16
    ),
    "adds epsilon to the root, not to the variance": _epsilon_outside,
    "counts the spare lanes of a block in the variance": [
        partial(_with_variance, partial(_with_spare_lanes, width)) for width in (None, *_WIDTHS)
    ],
    "divides by the length of a whole block, not of the row": [
        partial(_over_the_block, width) for width in (None, *_WIDTHS)
    ],
    **on_other_arguments(norm, _CHANGES),
}
