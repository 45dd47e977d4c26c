"""Real results together with every value that a right kernel may hold in their place."""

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
        largest: Array = np.abs(self.lo) if self.is_point else np.maximum(-self.lo, self.hi)
        return largest

    @property
    def may_be_nan(self) -> Any:
        return np.isnan(self.exact) if self.nan is False else self.nan | np.isnan(self.exact)

    def moved(self, move: Callable[[Array], Array]) -> "Interval":
        """With its elements rearranged, repeated or dropped, or constants put among them."""
        exact = np.asarray(move(self.exact), np.float64)
        lo, hi = (exact, exact) if self.is_point else (move(self.lo), move(self.hi))
        if lo is not hi and np.any(lo > hi):
            raise UsageError("moved takes a function that moves elements; compute with calc")

        def marks(mask: Any) -> Any:
            # Constants that `move` puts in are the same with and without the marks.
            if not anywhere(mask):
                return False
            blank = np.zeros(self.shape)
            return move(blank + mask) > move(blank)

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
        lo, hi = np.fmin(self.lo, other.lo), np.fmax(self.hi, other.hi)
        nan, free = other.may_be_nan, other.free
        if where is not True:
            lo, hi = np.where(where, lo, self.lo), np.where(where, hi, self.hi)
            nan, free = (anywhere(mask) and where & mask for mask in (nan, free))
        nan, free = either(self.nan, nan), either(self.free, free)
        source = widest(self.source, other.source)
        return Interval(self.exact, np.asarray(lo), np.asarray(hi), nan, free, source)

    def or_else(self, *others: tuple["Interval", Any]) -> "Interval":
        """Also admits each of the others where its mask is set, but not the values in between."""
        whole, parts = self, [self]
        for other, mask in others:
            whole = whole.joined(other, mask)
            parts.append(where(mask, other, Interval.point(np.nan)))
        return attrs.evolve(whole, parts=tuple(parts))

    def freed(self, where: Any) -> "Interval":
        """Admits any value in these elements."""
        return attrs.evolve(self, free=either(self.free, where)) if anywhere(where) else self

    def flushed(self, smallest_normal: float) -> "Interval":
        """Also admits zero where it may be subnormal."""
        small = (self.lo < smallest_normal) & (self.hi > -smallest_normal)
        if not anywhere(small):
            return self
        subnormal = small & ((self.lo != 0) | (self.hi != 0))
        return self.joined(Interval.point(0.0), subnormal) if anywhere(subnormal) else self

    def __neg__(self) -> "Interval":
        exact = -self.exact
        lo, hi = (exact, exact) if self.is_point else (-self.hi, -self.lo)
        parts = tuple(-part for part in self.parts)
        return Interval(exact, lo, hi, self.nan, self.free, self.source, self.noise, parts)

    def __abs__(self) -> "Interval":
        if self.is_point:
            size = np.asarray(np.abs(self.exact))
            return Interval(size, size, size, self.nan, self.free, self.source)
        nearest_zero = np.maximum(np.maximum(self.lo, -self.hi), 0)
        return attrs.evolve(self.between(nearest_zero, self.magnitude), exact=np.abs(self.exact))


def anywhere(mask: Any) -> bool:
    """`np.any`, but quick for the False that stands for an empty mask."""
    return mask is not False and bool(np.count_nonzero(mask))


def everywhere(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) == mask.size)


def either(*masks: Any) -> Any:
    """Their union. It is False if none is set anywhere, which spares later steps the work."""
    union: Any = False
    for mask in masks:
        if anywhere(mask):
            union = mask if union is False else union | mask
    return union


def where(condition: Any, chosen: Interval, otherwise: Interval) -> Interval:
    exact = lo = hi = np.where(condition, chosen.exact, otherwise.exact)
    if not (chosen.is_point and otherwise.is_point):
        lo = np.where(condition, chosen.lo, otherwise.lo)
        hi = np.where(condition, chosen.hi, otherwise.hi)
    marks = (chosen.nan, otherwise.nan), (chosen.free, otherwise.free)
    nan, free = ((anywhere(a) or anywhere(b)) and np.where(condition, a, b) for a, b in marks)
    # The dot products of one branch are still tested together, as under a mask.
    noise, taken = (
        (chosen.noise, condition) if chosen.noise else (otherwise.noise, np.logical_not(condition))
    )
    noise = noise and noise.moved(lambda a: np.broadcast_to(np.where(taken, a, 0), exact.shape))
    return Interval(exact, lo, hi, nan, free, widest(chosen.source, otherwise.source), noise)


def concatenated(parts: Sequence[Interval], axis: int) -> Interval:
    def whole(arrays: Sequence[Any]) -> Array:
        pairs = zip(arrays, parts, strict=True)
        return np.concatenate([np.broadcast_to(array, part.shape) for array, part in pairs], axis)

    exact = lo = hi = whole([part.exact for part in parts])
    if not all(part.is_point for part in parts):
        lo, hi = whole([part.lo for part in parts]), whole([part.hi for part in parts])
    marks = [part.nan for part in parts], [part.free for part in parts]
    nan, free = (any(map(anywhere, masks)) and whole(masks) for masks in marks)
    return Interval(exact, lo, hi, nan, free, widest(*(part.source for part in parts)))
