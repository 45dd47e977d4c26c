"""Real results together with every value that a right kernel may hold in their place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.errors import UsageError
from kernelproof.reference.bounds.formats import Format, widest
from kernelproof.reference.bounds.statistics import Noise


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
    source: Format | None = None
    """The widest type among the inputs that it was computed from."""
    noise: Noise | None = None
    """Of dot products that no later step has changed, for the statistical tests."""
    parts: tuple["Interval", ...] = ()
    """Where an ignored NaN leaves a few separate values: their ranges. The next step joins them."""

    @staticmethod
    def point(values: Any, source: Format | None = None) -> "Interval":
        exact = np.asarray(values, np.float64)
        return Interval(exact, exact, exact, source=source)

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
        """With its elements rearranged, repeated or dropped, or constants put among them."""
        exact = np.asarray(move(self.exact), np.float64)
        lo, hi = (exact, exact) if self.is_point else (move(self.lo), move(self.hi))
        if np.any(lo > hi):
            raise UsageError("moved takes a function that moves elements; compute with calc")

        def marks(mask: Any) -> Any:
            # Constants that `move` puts in are the same with and without the marks.
            blank = np.zeros(self.shape)
            return move(blank + mask) > move(blank) if np.any(mask) else False

        noise = self._moved_noise(move, exact)
        return Interval(exact, lo, hi, marks(self.nan), marks(self.free), self.source, noise)

    def _moved_noise(self, move: Callable[[Array], Array], moved: Array) -> Noise | None:
        if self.noise is None or not self.exact.size:
            return None
        places = move(np.arange(self.exact.size, dtype=np.float64).reshape(self.shape))
        source = np.clip(np.nan_to_num(places), 0, self.exact.size - 1).astype(np.intp)
        unchanged = self.exact.flat[source] == moved
        return self.noise.moved(lambda values: np.where(unchanged, values.flat[source], 0))

    def between(self, lo: Any, hi: Any) -> "Interval":
        """The same exact values with another legal range."""
        return Interval(
            self.exact, np.asarray(lo), np.asarray(hi), self.nan, self.free, self.source
        )

    def widened(self, error: Any) -> "Interval":
        """Also admits values up to this absolute error away."""
        return self.between(np.fmin(self.lo, self.lo - error), np.fmax(self.hi, self.hi + error))

    def joined(self, other: "Interval", where: Any = True) -> "Interval":
        """Also admits what `other` does."""
        return Interval(
            self.exact,
            np.where(where, np.fmin(self.lo, other.lo), self.lo),
            np.where(where, np.fmax(self.hi, other.hi), self.hi),
            self.nan | (where & other.may_be_nan),
            self.free | (where & other.free),
            widest(self.source, other.source),
        )

    def or_else(self, *others: tuple["Interval", Any]) -> "Interval":
        """Also admits each of the others where its mask is set, but not the values in between."""
        whole, parts = self, [self]
        for other, mask in others:
            whole = whole.joined(other, mask)
            parts.append(where(mask, other, Interval.point(np.nan)))
        return attrs.evolve(whole, parts=tuple(parts))

    def freed(self, where: Any) -> "Interval":
        """Admits any value in these elements."""
        return attrs.evolve(self, free=self.free | where)

    def flushed(self, smallest_normal: float) -> "Interval":
        """Also admits zero where it may be subnormal."""
        small = (self.lo < smallest_normal) & (self.hi > -smallest_normal)
        subnormal = small & ((self.lo != 0) | (self.hi != 0))
        return self.joined(Interval.point(0.0), subnormal) if subnormal.any() else self

    def __neg__(self) -> "Interval":
        exact = -self.exact
        lo, hi = (exact, exact) if self.is_point else (-self.hi, -self.lo)
        return attrs.evolve(self, exact=exact, lo=lo, hi=hi, parts=tuple(-p for p in self.parts))

    def __abs__(self) -> "Interval":
        if self.is_point:
            return image(np.abs, self)
        nearest_zero = np.maximum(np.maximum(self.lo, -self.hi), 0)
        return attrs.evolve(self.between(nearest_zero, self.magnitude), exact=np.abs(self.exact))


def _elements(x: Interval) -> tuple[Any, ...]:
    return x.exact, x.lo, x.hi, x.nan, x.free


def where(condition: Any, chosen: Interval, otherwise: Interval) -> Interval:
    fields = zip(_elements(chosen), _elements(otherwise), strict=True)
    exact, lo, hi, nan, free = (np.where(condition, a, b) for a, b in fields)
    if chosen.is_point and otherwise.is_point:
        lo = hi = exact
    # The dot products of one branch are still tested together, as under a mask.
    noise, taken = (
        (chosen.noise, condition) if chosen.noise else (otherwise.noise, np.logical_not(condition))
    )
    noise = noise and noise.moved(lambda a: np.broadcast_to(np.where(taken, a, 0), exact.shape))
    return Interval(exact, lo, hi, nan, free, widest(chosen.source, otherwise.source), noise)


def concatenated(parts: Sequence[Interval], axis: int) -> Interval:
    columns = zip(*(np.broadcast_arrays(*_elements(part)) for part in parts), strict=True)
    exact, lo, hi, nan, free = (np.concatenate(column, axis) for column in columns)
    return Interval(exact, lo, hi, nan, free, widest(*(part.source for part in parts)))


def image(function: Callable[..., Any], *operands: Interval) -> Interval:
    """The values of a function that is monotone in each operand, without any rounding."""
    exact = np.asarray(function(*(operand.exact for operand in operands)))
    nan: Any = False
    free: Any = False
    for operand in operands:
        nan, free = nan | operand.nan, free | operand.free
    source = widest(*(operand.source for operand in operands))
    if all(operand.is_point for operand in operands):
        return Interval(exact, exact, exact, nan, free, source)
    corners: list[tuple[Array, ...]] = [()]
    for operand in operands:
        corners = [(*corner, end) for corner in corners for end in operand.ends]
    lo = hi = exact
    for corner in corners:
        value = function(*corner)
        lo, hi, nan = np.fmin(lo, value), np.fmax(hi, value), nan | np.isnan(value)
    return Interval(exact, lo, hi, nan, free, source)


def wave(function: np.ufunc, crest: float, x: Interval) -> Interval:
    """The values of a sine or cosine, which is 1 at `crest`, without any rounding."""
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
    return attrs.evolve(inside, nan=x.nan | (x.lo < 0))
