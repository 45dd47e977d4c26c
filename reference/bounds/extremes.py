"""Maxima and clamps. They do not round, but kernels differ over NaN and subnormals."""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.images import image
from kernelproof.reference.bounds.interval import Interval, anywhere
from kernelproof.reference.bounds.precision import Precision

Reduction: TypeAlias = Callable[[np.ufunc, Any, Array], Array]
"""`reduce(function, start, array)` folds groups of elements, such as rows or windows."""


def maximum(precision: Precision, x: Interval, y: Interval) -> Interval:
    rule, x_nan, y_nan = precision.arithmetic.nan, x.may_be_nan, y.may_be_nan
    may_ignore = rule != "propagate" and (anywhere(x_nan) or anywhere(y_nan))
    larger = image(np.fmax if may_ignore else np.maximum, x, y)
    for normal in precision.flushed_below:
        # A comparison may take two subnormals for equal zeros, and pass on either as it is.
        tied = (larger.lo < normal) & (np.minimum(x.hi, y.hi) > -normal)
        larger = larger.joined(Interval.point(np.maximum(np.minimum(x.lo, y.lo), -normal)), tied)
    if not may_ignore:
        return larger
    nan = x_nan | y_nan if rule == "any" else x_nan & y_nan
    return attrs.evolve(larger, nan=nan).or_else((y, x_nan), (x, y_nan))


def clamp(precision: Precision, x: Interval, low: Interval, high: Interval) -> Interval:
    """A kernel that ignores NaN gives whichever limit it compares with first."""
    strict = attrs.evolve(precision, arithmetic=attrs.evolve(precision.arithmetic, nan="propagate"))
    result = -maximum(strict, -maximum(strict, x, low), -high)
    rule, x_nan = precision.arithmetic.nan, x.may_be_nan
    if rule == "propagate" or not anywhere(x_nan):
        return result
    ends = zip((result.exact, result.lo, result.hi), (low.exact, low.lo, low.hi), strict=True)
    exact, lo, hi = (np.where(np.isnan(end), limit, end) for end, limit in ends)
    numbers = attrs.evolve(result, exact=exact, lo=lo, hi=hi, nan=x_nan & (rule == "any"))
    return numbers.or_else((low, x_nan), (high, x_nan))


def largest(precision: Precision, reduce: Reduction, x: Interval) -> Interval:
    def in_group(mask: Any) -> Any:
        return anywhere(mask) and reduce(np.logical_or, False, np.broadcast_to(mask, x.shape))

    rule, x_nan = precision.arithmetic.nan, x.may_be_nan
    if rule == "propagate" or not anywhere(x_nan):
        exact = reduce(np.maximum, -np.inf, x.exact)
        ends = [exact if x.is_point else reduce(np.maximum, -np.inf, end) for end in x.ends]
        lo, hi, nan = ends[0], ends[-1], in_group(x.nan)
    else:
        ends = [x.exact, np.where(x_nan, -np.inf, x.lo), x.hi]
        exact, lo, hi = (reduce(np.maximum, -np.inf, np.fmax(end, -np.inf)) for end in ends)
        # Where all is ignored the start value is left: -inf, or the lowest finite value.
        only_nan = ~np.asarray(in_group(~x_nan))
        start = -min(format.largest for format in precision.formats_for(x.source))
        hi = np.where(only_nan, np.maximum(hi, start), hi)
        nan = in_group(x_nan) if rule == "any" else only_nan
    if precision.arithmetic.max_start == "lowest":
        lowest = -(x.source or precision.formats[-1]).largest
        exact, lo, hi = (np.maximum(end, lowest) for end in (exact, lo, hi))
    result = Interval(exact, lo, hi, nan, in_group(x.free), x.source)
    for normal in precision.flushed_below:
        # Comparisons may take all subnormals for equal zeros, and pass on any of them as it is.
        subnormal = np.where((x.lo < normal) & (x.hi > -normal), np.maximum(x.lo, -normal), 0)
        tied = (result.lo < normal) & (result.hi > -normal)
        result = result.joined(Interval.point(reduce(np.minimum, 0, subnormal)), tied)
    return result
