"""The statistics are taken in the accumulator's type. Later steps may round to the tensors'."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.norm import Norm
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.formats import F64, gamma
from kernelproof.reference.bounds.images import image
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.bounds.sums import finite
from kernelproof.tensors import Tensor

# One update or merge of running means: a difference, a division of 2.5 ULP, a product and a sum.
_ROUNDINGS_OF_A_MERGE = 8


def norm(calc: Calculator, op: Norm, x: Tensor, *others: Any) -> Interval:
    deviation, variance = moments(calc, op, x)
    wide = calc.accumulator
    return scaled(calc, deviation, wide.rsqrt(wide.add(variance, op.epsilon)), others[:-1])


def moments(calc: Calculator, op: Norm, x: Tensor) -> tuple[Interval, Interval]:
    """What is normalised, and for each row the mean of its squares."""
    wide, values = calc.accumulator, calc.load(x)
    if op.kind == "layer":
        deviation, variance, reach = _centred(wide, values)
    else:
        deviation, variance = values, wide.mean(wide.square(values), keepdims=True)
        reach = variance.hi * x.shape[-1]
    has_nan = np.isnan(values.exact).any(-1, keepdims=True)
    overflows = ~(reach <= wide.narrowest.largest) & ~has_nan
    return deviation, variance.between(np.maximum(variance.lo, 0), variance.hi).freed(overflows)


def _centred(wide: Calculator, x: Interval) -> tuple[Interval, Interval, Array]:
    """The deviations, their variance, and the largest number that a kernel meets on the way.

    Let every mean that a kernel computes, whole or running, be off by at most `drift`. Two passes
    then give the variance plus drift^2. Welford's method multiplies each deviation by one from a
    running mean. By Cauchy and Schwarz that adds at most 2 * sqrt(2) * drift times the standard
    deviation. Both stay far below the error of mean(x^2) - mean^2, which grows with mean^2.
    """
    n = x.shape[-1]
    roundings = n + _ROUNDINGS_OF_A_MERGE * math.log2(2 * max(n, 1))
    unit = wide.unit_roundoff * (2 if wide.narrowest is F64 else 1)  # there we err as much
    relative, underflow = gamma(roundings, unit), roundings * _underflow(wide)
    mean, size = _mean(x.exact), _mean(np.abs(x.exact))
    drift = relative * size + underflow + _mean(x.hi - x.lo)
    # As x * scale - mean * scale, a kernel rounds both products before they cancel.
    cancelled = gamma(2, unit) * np.abs(mean)
    deviation = image(np.subtract, x, Interval.point(mean)).widened(drift + cancelled)
    variance = _mean(deviation.exact**2)
    error = 2 * math.sqrt(2) * drift * np.sqrt(variance) + drift**2
    error = error + relative * (variance + error) + underflow
    # Two values may lie twice as far from each other as from the mean, and means start at 0.
    reach = np.maximum(4 * (n * (variance + error) + mean**2), n * size * (1 + relative))
    return deviation, Interval.point(variance, x.source).widened(error), reach


def scaled(
    calc: Calculator, deviation: Interval, scale: Interval, affine: Sequence[Tensor]
) -> Interval:
    """The product of deviation, scale and weight in any order, plus the bias."""
    # A kernel may round the root and divide by that, in place of rounding its inverse.
    scale = calc.within_ulp(scale, 0.5).joined(_rounded_anyhow(calc, scale))
    result = calc.mul(calc.within_ulp(deviation, 0.5), scale)
    if affine:
        result = calc.mul(_rounded_anyhow(calc, result), affine[0])
    if affine and not calc.skips(result):
        underflow = _underflow(calc.accumulator) * (scale.magnitude + deviation.magnitude)
        result = result.widened(underflow)
    if affine[1:]:
        result = calc.add(_rounded_anyhow(calc.accumulator, result), affine[1])
    return result


def _rounded_anyhow(calc: Calculator, x: Interval) -> Interval:
    """With the error of one rounding of some factor, whichever way that goes."""
    return x if calc.skips(x) else x.widened(calc.unit_roundoff * finite(x.magnitude))


def _underflow(calc: Calculator) -> float:
    format = calc.narrowest
    return format.smallest_normal if format.name in calc.arithmetic.flushed else format.smallest


def _mean(values: Array) -> Array:
    return np.asarray(np.sum(values, -1, keepdims=True) / values.shape[-1])
