"""The values that a function takes on intervals, without any rounding."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.formats import widest
from kernelproof.reference.bounds.interval import Interval, either, everywhere

_RISING = (np.add, np.exp, np.tanh)


def image(function: Callable[..., Any], *operands: Interval) -> Interval:
    """For a function that is monotone in each operand."""
    exact = np.asarray(function(*(operand.exact for operand in operands)))
    nan = either(*(operand.nan for operand in operands))
    free = either(*(operand.free for operand in operands))
    source = widest(*(operand.source for operand in operands))
    if all(operand.is_point for operand in operands):
        return Interval(exact, exact, exact, nan, free, source)
    if ends := _finite_ends(function, *operands):
        return Interval(exact, *ends, nan, free, source)
    values = [function(*corner) for corner in product(*(operand.ends for operand in operands))]
    lo, hi = reduce(np.fmin, values, exact), reduce(np.fmax, values, exact)
    return Interval(exact, lo, hi, either(nan, *map(np.isnan, values)), free, source)


def _finite_ends(function: Callable[..., Any], *operands: Interval) -> tuple[Array, Array] | None:
    """A shorter way, where it is known at which corners the ends lie and none gives NaN."""
    x, y = operands[0], operands[-1]
    if function in _RISING:
        lo, hi = function(*(o.lo for o in operands)), function(*(o.hi for o in operands))
    elif function is not np.multiply and function is not np.divide:
        return None
    elif (positive := _is_positive(y)) and _is_positive(x):
        low, high = (y.lo, y.hi) if function is np.multiply else (y.hi, y.lo)
        lo, hi = function(x.lo, low), function(x.hi, high)
    elif function is np.multiply or positive:
        values = [function(*corner) for corner in product(x.ends, y.ends)]
        lo, hi = reduce(np.minimum, values), reduce(np.maximum, values)
    else:
        return None
    return (lo, hi) if is_finite(lo, hi) else None


def is_finite(lo: Array, hi: Array) -> bool:
    """Whether all ranges have numbers for their ends."""
    return everywhere(np.isfinite(lo)) and (lo is hi or everywhere(np.isfinite(hi)))


def _is_positive(x: Interval) -> bool:
    return everywhere(x.lo > 0)


def wave(function: np.ufunc, crest: float, x: Interval) -> Interval:
    """The values of a sine or cosine, which is 1 at `crest`."""
    at_ends = image(function, x)
    if x.is_point:
        return at_ends

    def passes(angle: float) -> Any:
        first, last = ((end - angle) / math.tau for end in x.ends)
        return (np.ceil(first) <= last) & (x.lo < x.hi)

    lo = np.where(passes(crest + math.pi), -1, at_ends.lo)
    return at_ends.between(lo, np.where(passes(crest), 1, at_ends.hi))


def from_zero(x: Interval) -> Interval:
    """The operand of a root or a logarithm: NaN is legal where it may lie below zero."""
    if x.is_point:
        return x
    inside = x.between(np.where(x.hi >= 0, np.maximum(x.lo, 0), x.lo), x.hi)
    return attrs.evolve(inside, nan=either(x.nan, x.lo < 0))
