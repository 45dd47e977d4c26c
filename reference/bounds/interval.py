"""Real results together with every value that a right kernel may hold in their place."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array


@attrs.frozen(eq=False)
class Interval:
    """Per element: the exact value and the legal range, which is NaN where only NaN is legal."""

    exact: Array
    lo: Array
    hi: Array
    nan: Any = False
    """Where NaN is legal too, besides where `exact` is NaN."""
    free: Any = False
    """Where the result is undefined, so that any value is legal."""

    @staticmethod
    def point(values: Any) -> "Interval":
        exact = np.asarray(values, np.float64)
        return Interval(exact, exact, exact)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.exact.shape

    @property
    def is_point(self) -> bool:
        return self.lo is self.hi

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.lo,) if self.is_point else (self.lo, self.hi)

    @property
    def magnitude(self) -> Array:
        largest: Array = np.maximum(np.abs(self.lo), np.abs(self.hi))
        return largest

    @property
    def may_be_nan(self) -> Any:
        return self.nan | np.isnan(self.exact)

    def moved(self, move: Callable[[Array], Array]) -> "Interval":
        """With its elements rearranged, as by a transpose, a reshape or padding with zeros."""
        exact = move(self.exact)
        lo, hi = (exact, exact) if self.is_point else (move(self.lo), move(self.hi))
        nan, free = (
            move(np.broadcast_to(mask, self.shape)) if np.any(mask) else False
            for mask in (self.nan, self.free)
        )
        return Interval(exact, lo, hi, nan, free)

    def widened(self, error: Any) -> "Interval":
        """Also admits values up to this absolute error away."""
        lo, hi = np.fmin(self.lo, self.lo - error), np.fmax(self.hi, self.hi + error)
        return Interval(self.exact, lo, hi, self.nan, self.free)

    def joined(self, other: "Interval", where: Any = True) -> "Interval":
        """Also admits what `other` does."""
        return Interval(
            self.exact,
            np.where(where, np.fmin(self.lo, other.lo), self.lo),
            np.where(where, np.fmax(self.hi, other.hi), self.hi),
            self.nan | (where & other.may_be_nan),
            self.free | (where & other.free),
        )

    def freed(self, where: Any) -> "Interval":
        return Interval(self.exact, self.lo, self.hi, self.nan, self.free | where)

    def __neg__(self) -> "Interval":
        exact = -self.exact
        lo, hi = (exact, exact) if self.is_point else (-self.hi, -self.lo)
        return Interval(exact, lo, hi, self.nan, self.free)

    def __abs__(self) -> "Interval":
        if self.is_point:
            return self.moved(np.abs)
        nearest_zero = np.maximum(np.maximum(self.lo, -self.hi), 0)
        return Interval(np.abs(self.exact), nearest_zero, self.magnitude, self.nan, self.free)


def where(condition: Any, chosen: Interval, otherwise: Interval) -> Interval:
    fields = zip(*(attrs.astuple(x, recurse=False) for x in (chosen, otherwise)), strict=True)
    return Interval(*(np.where(condition, a, b) for a, b in fields))


def concatenated(parts: Sequence[Interval], axis: int) -> Interval:
    fields = (np.broadcast_arrays(*attrs.astuple(part, recurse=False)) for part in parts)
    columns = zip(*fields, strict=True)
    return Interval(*(np.concatenate(column, axis) for column in columns))


def image(function: Callable[..., Any], *operands: Interval) -> Interval:
    """The values of a function that is monotone in each operand, without any rounding."""
    exact = np.asarray(function(*(operand.exact for operand in operands)))
    nan: Any = False
    free: Any = False
    for operand in operands:
        nan, free = nan | operand.nan, free | operand.free
    if all(operand.is_point for operand in operands):
        return Interval(exact, exact, exact, nan, free)
    corners: list[tuple[Array, ...]] = [()]
    for operand in operands:
        corners = [(*corner, end) for corner in corners for end in operand.ends]
    lo = hi = exact
    for corner in corners:
        value = function(*corner)
        lo, hi, nan = np.fmin(lo, value), np.fmax(hi, value), nan | np.isnan(value)
    return Interval(exact, lo, hi, nan, free)
