"""The legal contents of an output tensor."""

from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.outcomes import Level
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import Interval, anywhere, either
from kernelproof.reference.bounds.statistics import Noise, StatisticalFailure
from kernelproof.reference.bounds.sums import finite


@attrs.frozen(eq=False)
class Expected:
    """Stored values. Without `lo` and `hi` the bits must match, though any NaN does for a NaN."""

    dtype: DType
    value: Array
    """The exact result, rounded once."""
    lo: Array | None = None
    hi: Array | None = None
    real: Interval | None = None
    """The result before its last rounding, in the units of the stored values."""
    nan: Any = False
    free: Any = False
    untouched: Any = False
    """Where the output must keep what it held before."""
    operands: tuple[Array, ...] = ()
    """Elements that agree in all of these must get the same code."""
    alternatives: tuple["Expected", ...] = ()
    """Further legal values, where a kernel may ignore a NaN in more than one way."""
    noise: Noise | None = None

    def admits(self, actual: Array) -> Array:
        if self.lo is None or self.hi is None:
            legal = bits_of(actual) == bits_of(self.value)
            if self.dtype.is_float and not legal.all():
                legal = legal | (np.isnan(actual) & np.isnan(self.value))
        else:
            numbers = actual.astype(np.float64)
            legal = (numbers >= self.lo) & (numbers <= self.hi)
            if anywhere(self.nan):
                legal = legal | (self.nan & np.isnan(numbers))
        for alternative in self.alternatives:
            legal = legal | alternative.admits(actual)
        return np.asarray(legal if self.free is False else legal | self.free)

    def wrong(self, actual: Array) -> Array:
        """Where a value is not legal, among the elements that a kernel has to write."""
        legal = self.admits(actual)
        return np.asarray(~(legal if self.untouched is False else legal | self.untouched))

    def differs(self, given: Array) -> Array:
        """Where a value is not the exact result, rounded at once or by way of F32 as in torch."""
        differs = np.asarray(bits_of(given) != bits_of(self.value))
        if self.dtype.is_float and anywhere(differs):
            others, value = given[differs], self.value[differs]
            same = np.isnan(others) & np.isnan(value)
            if self.real is not None:
                exact = np.broadcast_to(self.real.exact, given.shape)[differs]
                by_f32 = exact.astype(np.float32 if self.dtype.itemsize < 4 else exact.dtype)
                same |= others == by_f32.astype(given.dtype)
            differs[differs] = ~same
        return differs

    def statistical_failure(self, actual: Array) -> StatisticalFailure | None:
        """Tests the errors as a whole, once every element is within its bound."""
        if self.noise is None or self.real is None or not Noise.is_enough(actual.size):
            return None
        return self.noise.test(self.steps(actual), self.real.exact, FORMATS[self.dtype])

    def steps(self, actual: Array) -> Array:
        """Each error in roundings of the accumulator. It is not finite where it is not tested."""
        assert self.noise
        assert self.real
        numbers = actual.astype(np.float64)
        steps = self.noise.steps(numbers, self.real.exact, FORMATS[self.dtype])
        untested = either(~np.isfinite(self.real.magnitude), self.free)
        return steps if untested is False else np.where(untested, np.nan, steps)

    def admits_zeros(self, zero_point: Any) -> bool:
        zeros = np.full(
            self.value.shape, 0 if np.ndim(zero_point) else zero_point, self.value.dtype
        )
        return not anywhere(self.wrong(zeros.astype(self.dtype.storage)))

    def level_met(self, actual: Array) -> Level | None:
        """For legal values, if the limits have levels: the strictest that admits them."""
        return None

    def bound_used(self, actual: Array, above: float = 0) -> float:
        """The largest share of its allowed error that an element takes, if it is `above` this."""
        shares = self.shares(actual, above)[1]
        return float(finite(shares).max(initial=0)) if shares.size else 0.0

    def shares(self, actual: Array, above: float = 0) -> tuple[Array, Array]:
        """The flat places of all elements that may take more than this share, and their shares.

        The last rounding is left out of both errors, so a correctly rounded result takes none.
        """
        real = self.real
        if real is None or not anywhere(marks := bits_of(actual) != bits_of(self.value)):
            return np.zeros(0, np.intp), np.zeros(0)
        if above and np.count_nonzero(marks) > marks.size // 8:
            reach = actual.astype(np.float64)
            reach -= real.exact
            reach *= 1 / above
            reach += real.exact
            marks &= (reach < real.lo) | (reach > real.hi)
        places = np.flatnonzero(marks & ~np.asarray(self.free) if anywhere(self.free) else marks)

        def picked(values: Array) -> Array:
            whole = (
                values if values.shape == actual.shape else np.broadcast_to(values, actual.shape)
            )
            return whole.take(places)

        numbers, exact = picked(actual).astype(np.float64), picked(real.exact)
        if self.dtype.is_float:
            stored, size = FORMATS[self.dtype], np.abs(exact)
            half_step: Any = stored.ulp(numbers) / 2
            counted = (size >= stored.smallest_normal) & (size <= stored.largest)
        else:
            half_step = 0.5
            counted = (exact >= self.dtype.limits[0]) & (exact <= self.dtype.limits[1])
        error = numbers - exact
        above = (error - half_step) / (picked(real.hi) - exact)
        below = (-error - half_step) / (exact - picked(real.lo))
        return places, np.fmax(np.fmax(above, below) * counted, 0)
