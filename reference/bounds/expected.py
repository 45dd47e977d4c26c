"""The legal contents of an output tensor."""

from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.outcomes import Level
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import Interval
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
            legal = (numbers >= self.lo) & (numbers <= self.hi) | (self.nan & np.isnan(numbers))
        for alternative in self.alternatives:
            legal = legal | alternative.admits(actual)
        return np.asarray(legal | self.free)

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

    def share_of_bound(self, actual: Array) -> Array:
        """Per element, how much of the allowed error it takes to explain the value.

        The last rounding is left out of both, so a correctly rounded result uses none.
        """
        if self.real is None:
            return np.zeros(actual.shape)
        numbers, real = actual.astype(np.float64), self.real
        error = numbers - real.exact
        allowed = np.where(error > 0, real.hi - real.exact, real.exact - real.lo)
        if self.dtype.is_float:
            stored = FORMATS[self.dtype]
            half_step = stored.ulp(numbers) / 2
            size = np.abs(real.exact)
            counted = (size >= stored.smallest_normal) & (size <= stored.largest)
        else:
            half_step = np.asarray(0.5)
            counted = (real.exact >= self.dtype.limits[0]) & (real.exact <= self.dtype.limits[1])
        share = (np.abs(error) - half_step) / allowed
        return np.where(counted & (share > 0) & np.isfinite(share) & ~np.bool_(self.free), share, 0)
