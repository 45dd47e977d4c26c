"""The types in which a kernel may compute, and what rounding to them does to an interval."""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.accuracy import allowed_error
from kernelproof.reference.bounds.formats import Format
from kernelproof.reference.bounds.interval import Interval


@attrs.frozen
class Precision:
    arithmetic: Arithmetic
    formats: tuple[Format, ...]
    """Widest first."""

    @property
    def flushed_below(self) -> set[float]:
        """The least normal values of the formats whose subnormals may become zero."""
        return {f.smallest_normal for f in self.formats if f.name in self.arithmetic.flushed}

    def step(self, function: str, result: Interval, *operands: Interval) -> Interval:
        """What a kernel may get for a function whose true values are `result`."""

        def error(format: Format) -> Callable[[Array], Any] | None:
            if not operands and self.arithmetic.limit(function, format.name) == 0.5:
                return None
            return partial(allowed_error, function, operands, self.arithmetic, format)

        return self._rounded(result, error)

    def within_ulp(self, x: Interval, ulp: float) -> Interval:
        return self._rounded(x, lambda f: (lambda at: ulp * f.ulp(at)) if ulp > 0.5 else None)

    def _rounded(
        self, x: Interval, error_in: Callable[[Format], Callable[[Array], Any] | None]
    ) -> Interval:
        """`error_in(format)` gives the error at a value, or is None for a correct rounding."""
        lo, hi = x.lo, x.hi
        for format in self.formats:
            # The value is computed in this format, or in a wider one and then rounded to it.
            least, greatest = converted(lo, hi, format, self.arithmetic)
            if error := error_in(format):
                below = error(x.lo)
                above = below if x.is_point else error(x.hi)
                least = np.minimum(least, format.round(x.lo - below, np.ceil))
                greatest = np.maximum(greatest, format.round(x.hi + above, np.floor))
            lo, hi = np.minimum(lo, least), np.maximum(hi, greatest)
        result = Interval(x.exact, np.asarray(lo), np.asarray(hi), x.nan, x.free)
        for normal in self.flushed_below:
            result = result.flushed(normal)
        return result


def converted(lo: Array, hi: Array, format: Format, arithmetic: Arithmetic) -> tuple[Array, Array]:
    """The ends of a range after one rounding."""
    if format.name not in arithmetic.truncated:
        least = format.round(lo)
        return least, least if lo is hi else format.round(hi)
    # Rounding toward zero turns a finite value of any size into the largest finite one.
    least, greatest = format.round(lo, np.floor), format.round(hi, np.ceil)
    least = np.where(np.isfinite(lo), np.minimum(least, format.largest), least)
    return least, np.where(np.isfinite(hi), np.maximum(greatest, -format.largest), greatest)
