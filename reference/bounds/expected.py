"""The legal contents of an output tensor."""

from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.outcomes import Level
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import Interval, anywhere
from kernelproof.reference.bounds.statistics import Noise, StatisticalFailure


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

    def statistical_failure(self, actual: Array) -> StatisticalFailure | None:
        """Tests the errors as a whole, once every element is within its bound."""
        if self.noise is None or self.real is None:
            return None
        bounded = np.isfinite(self.real.magnitude) & ~np.asarray(self.free)
        numbers = actual.astype(np.float64)
        return self.noise.test(numbers, self.real.exact, FORMATS[self.dtype], bounded)

    def level_met(self, actual: Array) -> Level | None:
        """For legal values, if the limits have levels: the strictest that admits them."""
        return None

    def bound_used(self, actual: Array) -> float:
        shares = self.shares(actual)[1]
        return float(shares.max(initial=0, where=shares < np.inf))

    def shares(self, actual: Array) -> tuple[Array, Array]:
        """The flat places of some elements, and how much of its allowed error each one takes.

        The last rounding is left out of both, so the others, being rounded correctly, take none.
        """
        if self.real is None:
            return np.zeros(0, np.intp), np.zeros(0)
        differs = bits_of(actual) != bits_of(self.value)
        places = np.flatnonzero(
            differs & ~np.asarray(self.free) if anywhere(self.free) else differs
        )

        def picked(values: Array) -> Array:
            whole = (
                values if values.shape == actual.shape else np.broadcast_to(values, actual.shape)
            )
            return whole.take(places)

        numbers, exact = picked(actual).astype(np.float64), picked(self.real.exact)
        if self.dtype.is_float:
            stored, size = FORMATS[self.dtype], np.abs(exact)
            half_step: Any = stored.ulp(numbers) / 2
            counted = (size >= stored.smallest_normal) & (size <= stored.largest)
        else:
            half_step = 0.5
            counted = (exact >= self.dtype.limits[0]) & (exact <= self.dtype.limits[1])
        error = numbers - exact
        above = (error - half_step) / (picked(self.real.hi) - exact)
        below = (-error - half_step) / (exact - picked(self.real.lo))
        return places, np.fmax(np.fmax(above, below) * counted, 0)
