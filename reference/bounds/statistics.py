"""Tests of many errors together, which see what the worst-case bound of a long sum lets through.

On random data, roundings to nearest are independent and have mean zero, so the error of a sum
grows with the root of their number. The limits are those of the TOSA specification. Roundings that
have a common cause are not independent, and the limits grow to allow for them.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.formats import Format

RANDOM_VALUES = {"uniform": True, "positive": False}
"""The generators of independent, evenly sized values, and whether their mean is zero."""
_LEAST_OUTPUTS = 1000
_LEAST_DISTINCT_OUTPUTS = 100
_VARIANCE_LIMIT = 1.6  # per rounding; one that errs evenly by up to a step has variance 1/3
_DRIFT_LIMIT = 4.0  # times the root of all roundings: about seven standard deviations
_STAGNATION = 1 / 8  # from about this n * u on, a growing sum rounds its terms off one way
# A bias moves its sums by up to a step. Where the output is no finer than the accumulator, its
# rounding explains most of that: in simulated F32 and F16 sums at most 0.12 steps were left.
_BIAS_SHIFT = 1 / 6
_BIAS_SPREAD = 1.5  # times the greatest shift: about seven standard deviations over random biases
# Independent values of random sign add up to more than this many times the root of their squares
# with a chance below 2 * exp(-6^2 / 2) = 3e-8, whatever their sizes (Hoeffding).
_CHANCE_LIMIT = 6.0


@attrs.frozen
class StatisticalFailure:
    """Errors that are each within their bound, but together are not those of right sums."""

    test: Literal["variance", "bias", "root mean square"]
    ratio: float
    """To the test's limit; negative if the results are too low."""
    elements: int
    terms: int = 0
    accumulator: str = ""


@attrs.frozen
class Totals:
    """Of some errors. Those of a piece are the sum of its tiles'."""

    count: int
    drift: float
    squares: float
    roundings: int
    centred: bool

    def __add__(self, other: "Totals") -> "Totals":
        sums = self.count + other.count, self.drift + other.drift, self.squares + other.squares
        return Totals(*sums, min(self.roundings, other.roundings), self.centred)

    @property
    def variance(self) -> float:
        """As a share of its limit."""
        return self.squares / self.count / (_VARIANCE_LIMIT * self.roundings)

    @property
    def drift_limit(self) -> float:
        return _DRIFT_LIMIT * math.sqrt(self.roundings * self.count)

    @property
    def are_suspicious(self) -> bool:
        """Whether they pass a limit before any allowance for common causes."""
        drifts = self.centred and abs(self.drift) > self.drift_limit
        return Noise.is_enough(self.count) and (self.variance > 1 or drifts)


@attrs.frozen(eq=False)
class Noise:
    """The roundings of an accumulator in dot products of generated values."""

    step: Array
    """For each result, the most that one rounding adds; 0 for a result that is not tested."""
    other_error: Any
    """What else each result may be off by, before it is rounded to the output's type."""
    bias: Any
    roundings: int
    accumulator: Format
    factors: tuple[Array, Array]
    factor_format: Format
    centred: bool
    """Whether the generator's values have mean zero."""

    def moved(self, move: Callable[[Array], Array]) -> "Noise":
        step, other_error, bias = map(
            move, np.broadcast_arrays(self.step, self.other_error, self.bias)
        )
        return attrs.evolve(self, step=step, other_error=other_error, bias=bias)

    @staticmethod
    def is_enough(outputs: int) -> bool:
        return outputs >= _LEAST_OUTPUTS

    def steps(self, actual: Array, exact: Array, stored: Format) -> Array:
        """The errors that the rounding to `stored` does not explain, in units of `step`."""
        error = actual - exact
        unexplained = np.maximum(np.abs(error) - stored.ulp(actual) / 2 - self.other_error, 0)
        return np.asarray(np.copysign(unexplained, error) / self.step)

    def totals(self, steps: Array) -> Totals:
        steps = steps[np.isfinite(steps)]
        sums = float(np.sum(steps)), float(np.sum(steps**2))
        return Totals(steps.size, *sums, self.roundings + 1, self.centred)

    def test(self, steps: Array, exact: Array, stored: Format) -> StatisticalFailure | None:
        totals = self.totals(steps)
        if not totals.are_suspicious:
            return None
        counted, count = np.isfinite(steps), totals.count
        variance, drift, drift_limit = totals.variance, totals.drift, totals.drift_limit

        # Looking for common causes takes sorting, so it waits until there is a suspicion.
        copies = _copies(exact[counted])
        repeats = [_repeats(factor, self.factor_format) for factor in self.factors]
        centred = self.centred and all(map(_is_centred, self.factors, repeats))
        stagnates = not centred and self.roundings * self.accumulator.unit_roundoff > _STAGNATION
        if stagnates or count / copies < _LEAST_DISTINCT_OUTPUTS:
            return None
        # A product can recur min(repeats) times in one sum, and prod(repeats) times in them all.
        variance /= min(repeats)
        drift_limit *= math.sqrt(max(copies, math.prod(repeats)))
        drift /= drift_limit + self._drift_from_biases(counted, stored)
        sums = count, self.roundings, self.accumulator.name
        if variance > 1:
            return StatisticalFailure("variance", float(variance), *sums)
        return (
            StatisticalFailure("bias", float(drift), *sums) if centred and abs(drift) > 1 else None
        )

    def _drift_from_biases(self, counted: Array, stored: Format) -> float:
        """All sums with one bias round off its low bits alike. Only other biases offset that."""
        biases = np.broadcast_to(self.bias, counted.shape)[counted]
        biases = biases[biases != 0]
        shift = _BIAS_SHIFT if stored.precision <= self.accumulator.precision else 1
        return shift * min(biases.size, _BIAS_SPREAD * math.sqrt(biases.size * _copies(biases)))


def _copies(values: Array) -> float:
    """How many of the values equal one of them, on average."""
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float(np.sum(counts**2) / max(values.size, 1))


def _repeats(factor: Array, format: Format) -> float:
    """How often a value occurs, beyond what chance explains. Zeros cause no rounding."""
    values = factor[np.isfinite(factor) & (factor != 0)]
    span = np.ptp(values) if values.size else 0
    by_chance = np.sum(format.ulp(values)) / span if span else 0
    return max(1.0, _copies(values) - float(by_chance))


def _is_centred(factor: Array, repeats: float) -> bool:
    """A reference may have taken magnitudes, or an operand may have a domain."""
    values = factor[np.isfinite(factor)]
    return bool(abs(np.sum(values)) <= _CHANCE_LIMIT * math.sqrt(repeats * np.sum(values**2)))
