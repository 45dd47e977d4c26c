"""The types in which a kernel may compute, and what rounding to them does to an interval."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, partial
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import COMPUTE_TYPES, Arithmetic
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.accuracy import allowed_error
from kernelproof.reference.bounds.formats import F32, F64, FORMATS, Format, widest
from kernelproof.reference.bounds.interval import Interval, everywhere


@attrs.define(eq=False)
class Shortcut:
    """Makes a calculator quick: it takes elementwise steps on large arrays to be exact.

    What is left are the errors of sums, and of the steps on their few results. The ranges only get
    narrower, so a value that lies within them is legal.
    """

    above: int
    """The number of elements past which an array is large."""
    taken: bool = False
    """If not, the ranges are the full ones."""


@attrs.frozen(eq=False)
class Precision:
    """A step may be taken in its operands' widest type, any wider one, or an output's type."""

    arithmetic: Arithmetic
    formats: tuple[Format, ...]
    """All in which some step may be taken, widest first."""
    for_any_step: frozenset[Format]
    widest_input: Format | None
    shortcut: Shortcut | None = None

    @classmethod
    @lru_cache(maxsize=256)
    def of(
        cls, arithmetic: Arithmetic, inputs: tuple[DType, ...], outputs: tuple[DType, ...]
    ) -> "Precision":
        floats = [FORMATS[dtype] for dtype in inputs if dtype.is_float]
        if not (floats or arithmetic.dequantize_first or any(d.is_block for d in inputs)):
            arithmetic = attrs.evolve(arithmetic, accumulate=None)  # it speaks of floats alone
        given, wanted = (
            {FORMATS[d] for d in each if d in COMPUTE_TYPES} for each in (inputs, outputs)
        )
        formats = given if given == {F64} else (given or wanted) | {F32}
        return cls(arithmetic, _by_precision(formats), frozenset(wanted), widest(*floats))

    @cached_property
    def summing(self) -> Format:
        """The type of the accumulator."""
        if self.arithmetic.accumulate:
            return FORMATS[self.arithmetic.accumulate]
        return F64 if self.formats == (F64,) else F32

    @cached_property
    def accumulator(self) -> "Precision":
        # C takes a product of floats in F32, whatever it is added to.
        formats = {F64} if self.formats == (self.summing,) == (F64,) else {F32, self.summing}
        return attrs.evolve(self, formats=_by_precision(formats), for_any_step=frozenset(formats))

    def skips(self, x: Interval) -> bool:
        if self.shortcut is None or x.exact.size <= self.shortcut.above:
            return False
        self.shortcut.taken = True
        return True

    def formats_for(self, source: Format | None) -> list[Format]:
        """For a step on values from inputs of that type. None stands for all inputs."""
        source = source or self.widest_input
        least = source.precision if source else 0
        return [f for f in self.formats if f.precision >= least or f in self.for_any_step]

    @cached_property
    def flushed_below(self) -> set[float]:
        """The least normal values of the formats whose subnormals may become zero."""
        return {f.smallest_normal for f in self.formats if f.name in self.arithmetic.flushed}

    def flushed(self, x: Interval, dtype: str) -> Interval:
        """As a kernel may see values that are held in this type."""
        return x.flushed(FORMATS[dtype].smallest_normal) if dtype in self.arithmetic.flushed else x

    def constant(self, values: Any, beside: Format | None) -> Interval:
        """A parameter, which a kernel may round to the type of its step, if it fits."""
        result = Interval.point(values)
        for format in self.formats_for(beside):
            rounded = format.round(result.exact)
            if not everywhere(rounded == result.exact):
                result = result.joined(Interval.point(rounded), where=np.isfinite(rounded))
        return result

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
        if self.skips(x):
            return x.between(lo, hi)
        for format in self.formats_for(x.source):
            error = error_in(format)
            # A wider result may be rounded to this format. For x itself, `error` covers that.
            if not error or lo is not x.lo or format.name in self.arithmetic.truncated:
                least, greatest = converted(lo, hi, format, self.arithmetic)
                lo, hi = np.minimum(lo, least), np.maximum(hi, greatest)
            if error:
                below = error(x.lo)
                above = below if x.is_point else error(x.hi)
                lo = np.minimum(lo, format.round(x.lo - below, np.ceil))
                hi = np.maximum(hi, format.round(x.hi + above, np.floor))
        result = x.between(lo, hi)
        for normal in self.flushed_below:
            result = result.flushed(normal)
        return result


def _by_precision(formats: Iterable[Format]) -> tuple[Format, ...]:
    return tuple(sorted(formats, key=lambda format: -format.precision))


def converted(lo: Array, hi: Array, format: Format, arithmetic: Arithmetic) -> tuple[Array, Array]:
    """The ends of a range after one rounding."""
    if format.name not in arithmetic.truncated:
        least = format.round(lo)
        return least, least if lo is hi else format.round(hi)
    # Rounding toward zero turns a finite value of any size into the largest finite one.
    least, greatest = format.round(lo, np.floor), format.round(hi, np.ceil)
    least = np.where(np.isfinite(lo), np.minimum(least, format.largest), least)
    return least, np.where(np.isfinite(hi), np.maximum(greatest, -format.largest), greatest)
