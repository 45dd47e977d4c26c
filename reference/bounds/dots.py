"""Bounds for dot products taken in any order, with or without fused multiply-adds."""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.arithmetic import NARROW_TYPES, Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.formats import F32, F64, FORMATS, Format, widest
from kernelproof.reference.bounds.images import is_finite
from kernelproof.reference.bounds.interval import Interval, anywhere, either
from kernelproof.reference.bounds.statistics import RANDOM_VALUES, Noise
from kernelproof.reference.bounds.sums import finite, of_nonzero_terms, overflowing, summation_error

Product: TypeAlias = Callable[[Array, Array], Array]
"""Sums of products of elements of two arrays, such as `np.matmul`."""


@attrs.frozen(eq=False)
class Dots:
    """How a kernel takes some dot products of `terms` terms each."""

    product: Product
    terms: int
    factor_format: Format
    accumulator: Format
    arithmetic: Arithmetic
    values: str | None
    """The generator that the inputs came from, if any."""

    def bounded(self, x: Interval, y: Interval, bias: Interval | None) -> Interval:
        # Factors that earlier steps have shaped are no longer the generator's random values.
        random = self.values in RANDOM_VALUES and x.is_point and y.is_point
        if self.arithmetic.multiply:
            x, y = self._narrowed(x), self._narrowed(y)
        addend = Interval.point(0.0) if bias is None else bias
        (x_size, x_error), (y_size, y_error), (bias_size, bias_error) = map(_sizes, (x, y, addend))
        reaches = _reach(x_size, x_error), _reach(y_size, y_error)
        magnitude = self.product(*reaches) + bias_size + bias_error
        inherited = bias_error
        if anywhere(x_error):
            inherited = inherited + self.product(x_error, reaches[1])
        if anywhere(y_error):
            inherited = inherited + self.product(x_size, y_error)
        whole = all(_is_whole(operand) for operand in (x, y, addend))
        roundings = self.terms + (bias is not None)
        rounding: Any = roundings
        if any(np.count_nonzero(reach > 0) < reach.size / 2 for reach in reaches):
            nonzero = self.product(*(np.sign(reach) for reach in reaches)) + (bias is not None)
            rounding = of_nonzero_terms(roundings, nonzero)
        aligned = self._as_aligned(reaches, magnitude)
        error = self._error(self.accumulator, rounding, aligned, whole)
        largest = self.accumulator.largest
        if narrow := self._product_format:
            inherited = inherited + self._product_error(narrow, magnitude, whole)
            if np.max(reaches[0], initial=0) * np.max(reaches[1], initial=0) > narrow.largest:
                largest = min(largest, narrow.largest)
        exact = np.asarray(self.product(x.exact, y.exact) + addend.exact)
        error = error + inherited
        total = Interval.point(exact, widest(x.source, y.source, addend.source)).widened(error)
        if np.any(magnitude + error > largest):
            balance = self.product(finite(x.exact), finite(y.exact)) + finite(addend.exact)
            # The positive terms add up to (magnitude + balance) / 2. NaN: float64 overflowed too.
            above, below = (~(magnitude / 2 + s * balance / 2 + error <= largest) for s in (1, -1))
            total = overflowing(total, above, below).freed(~np.isfinite(magnitude))
            opposed = above & (exact == -np.inf) | below & (exact == np.inf)
            total = attrs.evolve(total, nan=total.nan | opposed)
        nan = either(total.nan, self._touching(x.nan, y.nan, x, y), addend.nan)
        free = either(total.free, self._undefined(x, y), _unbounded(addend))
        noise = None
        if random and roundings and not self._truncates and not whole:
            noise = Noise(
                step=summation_error(magnitude, 1, self.accumulator, self.arithmetic),
                other_error=inherited,
                bias=addend.exact,
                roundings=roundings,
                accumulator=self.accumulator,
                factors=(x.exact, y.exact),
                factor_format=self.factor_format,
                centred=RANDOM_VALUES[self.values or ""],
            )
        return attrs.evolve(total, nan=nan, free=free, noise=noise)

    @property
    def _product_format(self) -> Format | None:
        """A type narrower than the accumulator's, to which each product may be rounded."""
        if self.arithmetic.multiply in NARROW_TYPES:
            return FORMATS[str(self.arithmetic.multiply)]
        return F32 if self.accumulator is F64 and self.factor_format is not F64 else None

    @property
    def _on_matrix_units(self) -> bool:
        """They take factors narrower than F32, and add up in F32 with rounding toward zero."""
        narrow = self.arithmetic.multiply is not None or self.factor_format not in (F32, F64)
        return narrow and self.accumulator is F32

    @property
    def _truncates(self) -> bool:
        return self._on_matrix_units or self.accumulator.name in self.arithmetic.truncated

    def _as_aligned(self, reaches: tuple[Array, Array], magnitude: Array) -> Array:
        """Matrix units line their terms up by the factors' exponent fields, and cut off the rest.

        A subnormal factor has the field of the least normal value, and so costs as many digits.
        """
        if not self._on_matrix_units:
            return magnitude
        least = FORMATS.get(self.arithmetic.multiply or "", self.factor_format).smallest_normal
        if not any(np.any((reach > 0) & (reach < least)) for reach in reaches):
            return magnitude
        raised = (np.where(reach > 0, np.maximum(reach, least), 0) for reach in reaches)
        return np.asarray(magnitude + (self.product(*raised) - self.product(*reaches)))

    def _error(self, format: Format, roundings: Any, magnitude: Array, whole: bool) -> Any:
        arithmetic = self.arithmetic
        if self._truncates:
            arithmetic = attrs.evolve(arithmetic, truncated=arithmetic.truncated | {format.name})
        error = summation_error(magnitude, roundings, format, arithmetic)
        # Whole numbers add up without rounding for as long as the type holds every one.
        return np.where(magnitude < 2.0**format.precision, 0, error) if whole else error

    def _product_error(self, format: Format, magnitude: Array, whole: bool) -> Any:
        underflows = self.terms * format.smallest_normal * (magnitude > 0)
        if format.name not in self.arithmetic.flushed:
            underflows = underflows * 2 * format.unit_roundoff
        error = 2 * format.unit_roundoff * magnitude + underflows
        return np.where(magnitude < 2.0**format.precision, 0, error) if whole else error

    def _narrowed(self, x: Interval) -> Interval:
        """Hardware may round a factor or just drop its low bits."""
        format = FORMATS[self.arithmetic.multiply or ""]
        lo, hi = format.round(x.lo, np.floor), format.round(x.hi, np.ceil)
        # Matrix units flush the subnormals that they share with F32.
        if format.smallest_normal == F32.smallest_normal or format.name in self.arithmetic.flushed:
            lo = np.where((lo > 0) & (lo < format.smallest_normal), 0, lo)
            hi = np.where((hi < 0) & (hi > -format.smallest_normal), 0, hi)
        return x.joined(x.between(lo, hi))

    def _touching(self, in_x: Any, in_y: Any, x: Interval, y: Interval) -> Any:
        """The results that have a marked element among their factors."""
        return self._meeting(in_x, True, x, y) | self._meeting(True, in_y, x, y)

    def _meeting(self, in_x: Any, in_y: Any, x: Interval, y: Interval) -> Any:
        """The results with a term in which both factors are marked."""
        if not (anywhere(in_x) and anywhere(in_y)):
            return False
        marks = np.broadcast_to(in_x, x.shape), np.broadcast_to(in_y, y.shape)
        return self.product(*(mark.astype(np.float64) for mark in marks)) > 0

    def _undefined(self, x: Interval, y: Interval) -> Any:
        """A factor that may have overflowed, or infinity times a factor that may be zero."""
        if (x.is_point and y.is_point) or all(is_finite(v.lo, v.hi) for v in (x, y)):
            return self._touching(x.free, y.free, x, y)
        x_zero, y_zero = ((v.lo <= 0) & (v.hi >= 0) & (v.lo < v.hi) for v in (x, y))
        return (
            self._touching(_unbounded(x), _unbounded(y), x, y)
            | self._meeting(np.isinf(x.exact), y_zero, x, y)
            | self._meeting(x_zero, np.isinf(y.exact), x, y)
        )


def _sizes(x: Interval) -> tuple[Array, Any]:
    """The magnitude of each finite element, and how far from it a kernel's value may lie."""
    error = 0.0 if x.is_point else finite(np.maximum(x.hi - x.exact, x.exact - x.lo))
    return np.abs(finite(x.exact)), error


def _reach(size: Array, error: Any) -> Array:
    return size + error if isinstance(error, np.ndarray | np.generic) else size


def _unbounded(x: Interval) -> Any:
    return x.free if x.is_point else either(x.free, np.isfinite(x.exact) & np.isinf(x.magnitude))


def _is_whole(x: Interval) -> bool:
    samples = x.exact.flat[:8], x.exact  # the first few mostly tell
    whole = all(np.array_equal(values, np.rint(values)) for values in samples)
    return whole and np.array_equal(x.lo, x.hi)
