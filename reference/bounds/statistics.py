"""Tests of many errors together, which see what the worst-case bound of a long sum lets through.

On random data, roundings to nearest are independent and have mean zero, so the error of a sum
grows with the root of their number. The limits are those of the TOSA specification.
"""

import math
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS, Format

RANDOM_VALUES = {"uniform": True, "positive": False}
"""The generators of independent, evenly sized values, and whether their mean is zero."""
_LEAST_OUTPUTS = 1000
_VARIANCE_LIMIT = 1.6  # per rounding; one that errs evenly by up to a step has variance 1/3
_DRIFT_LIMIT = 4.0  # times the root of all roundings: about seven standard deviations
_STAGNATION = 1 / 8  # from about this n * u on, a growing sum rounds its terms off one way


@attrs.frozen(eq=False)
class Noise:
    """The roundings of an accumulator."""

    step: Array | None
    """For each result, the most that one rounding adds; None if they are not unbiased."""
    roundings: int
    accumulator: Format
    other_error: Any
    """What else a result may be off by, before it is rounded to the output's type."""


def with_typical_errors(expected: Expected, noise: Noise, values: str | None) -> Expected:
    """Adds the tests where their assumptions hold for inputs from the generator `values`."""
    step, real = noise.step, expected.real
    if values not in RANDOM_VALUES or step is None or real is None or not noise.roundings:
        return expected
    centred = RANDOM_VALUES[values]
    if not centred and noise.roundings * noise.accumulator.unit_roundoff > _STAGNATION:
        return expected
    counted = (step > 0) & np.isfinite(real.magnitude) & ~np.asarray(expected.free)
    if np.count_nonzero(counted) < _LEAST_OUTPUTS:
        return expected

    def objection(actual: Array) -> str | None:
        numbers = actual.astype(np.float64)
        error = numbers - real.exact
        explained = FORMATS[expected.dtype].ulp(numbers) / 2 + noise.other_error
        steps = (np.sign(error) * np.maximum(np.abs(error) - explained, 0) / step)[counted]
        return _untypical(steps[np.isfinite(steps)], noise, centred)

    return attrs.evolve(expected, objection=objection)


def _untypical(steps: Array, noise: Noise, centred: bool) -> str | None:
    count, roundings = max(steps.size, 1), noise.roundings + 1
    within = f"each of {steps.size} elements is within its worst-case bound, but"
    sums = f"for {noise.accumulator.name} sums of {noise.roundings} terms"
    variance = np.sum(steps**2) / count / (_VARIANCE_LIMIT * roundings)
    if variance > 1:
        return (
            f"{within} the variance of the errors is {variance:.3g} times the limit {sums}; "
            "if the kernel computes in a narrower type, declare `multiply` or `accumulate`"
        )
    drift = np.sum(steps) / (_DRIFT_LIMIT * math.sqrt(roundings * count))
    if centred and abs(drift) > 1:
        side = "high" if drift > 0 else "low"
        return f"{within} they are biased: too {side} by {abs(drift):.3g} times the limit {sums}"
    return None
