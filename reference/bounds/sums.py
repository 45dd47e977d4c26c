"""Bounds for sums taken in any order."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.formats import F64, Format, gamma
from kernelproof.reference.bounds.interval import Interval, anywhere, either, everywhere


def bounded_sum(
    add_up: Callable[[Array], Array],
    terms: Interval,
    roundings: Any,
    accumulator: Format,
    arithmetic: Arithmetic,
) -> Interval:
    """The error is at most gamma(roundings) times the sum of the terms' magnitudes."""
    exact = np.asarray(add_up(terms.exact))
    lo, hi = (exact, exact) if terms.is_point else (add_up(terms.lo), add_up(terms.hi))
    magnitudes = terms.magnitude
    if everywhere(bounded := np.isfinite(magnitudes)):
        magnitude = add_up(magnitudes)
    else:  # a term that may overflow a narrower type is still rounded with the sum if it does not
        sizes = np.abs(terms.exact)
        fits = sizes <= accumulator.largest
        magnitude = add_up(np.where(bounded, magnitudes, np.where(fits, sizes, 0)))
    nan, free = (
        add_up(np.broadcast_to(mask, terms.shape).astype(np.float64)) > 0
        if anywhere(mask)
        else False
        for mask in (terms.nan, terms.free)
    )
    # The ends are NaN, though the exact sum is not, if terms of both signs may have overflowed.
    free = either(free, np.isnan(lo + hi) & ~np.isnan(exact))
    total = Interval(exact, lo, hi, nan, free, terms.source)
    if anywhere(magnitudes == 0):
        nonzero = add_up(np.broadcast_to(magnitudes != 0, terms.shape).astype(np.float64))
        roundings = of_nonzero_terms(roundings, nonzero)
    error = summation_error(magnitude, roundings, accumulator, arithmetic)
    if everywhere(magnitude + error <= accumulator.largest):
        return total.widened(error)
    above = add_up(np.fmax(terms.hi, 0)) + error > accumulator.largest
    below = add_up(np.fmin(terms.lo, 0)) - error < -accumulator.largest
    return overflowing(total.widened(error), above, below)


def finite(values: Array) -> Array:
    """With zero in place of NaN and the infinities."""
    is_finite = np.isfinite(values)
    return values if everywhere(is_finite) else np.where(is_finite, values, 0)


def of_nonzero_terms(roundings: Any, nonzero: Array) -> Array:
    """Adding a zero is exact. Any other term may be rounded itself, and again as it is added."""
    return np.asarray(np.minimum(roundings, 2 * nonzero))


def summation_error(
    magnitude: Any, roundings: Any, accumulator: Format, arithmetic: Arithmetic
) -> Any:
    ulp = max(arithmetic.limit(step, accumulator.name) for step in ("add", "mul"))
    if accumulator is F64 or accumulator.name in arithmetic.truncated:
        ulp = max(ulp, 1)  # in F64 the reference's own sum errs as much as the kernel's
    unit = 2 * ulp * accumulator.unit_roundoff
    flushes = accumulator.name in arithmetic.flushed
    underflow = 2 * accumulator.smallest_normal if flushes else accumulator.smallest
    return gamma(roundings, unit) * magnitude + (magnitude > 0) * (roundings * underflow)


def overflowing(total: Interval, above: Any, below: Any) -> Interval:
    """Admits the infinities that a partial sum can reach, and NaN where it can reach both."""
    number = ~np.isnan(total.exact)
    lo = np.where(below & number, -np.inf, total.lo)
    hi = np.where(above & number, np.inf, total.hi)
    return attrs.evolve(total.between(lo, hi), nan=total.nan | (above & below))
