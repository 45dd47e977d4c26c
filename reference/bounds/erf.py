"""The error function for arrays, which numpy lacks. It is good to 2 ULP of float64."""

import math
from functools import cache
from typing import Any

import numpy as np

from kernelproof.dtypes import Array

_END = 6  # from here on erf is 1 in float64
_STEPS = 1024  # to the unit
_DEGREE = 5  # the next term is below 2^-66 of the result


def erf(x: Any) -> Array:
    """Taylor's series about the nearest point of a table."""
    steps = np.minimum(np.abs(x), _END) * _STEPS
    nearest = np.rint(np.fmin(steps, _END * _STEPS))  # for NaN any point will do
    offset, index = steps - nearest, nearest.astype(np.intp)
    first, *others = _coefficients()
    total = first.take(index)
    for coefficient in others:
        total *= offset
        total += coefficient.take(index)
    return np.asarray(np.copysign(total, x))


@cache
def _coefficients() -> list[Array]:
    """Highest power first. The derivatives of erf are Hermite polynomials times exp(-x^2)."""
    x = np.arange(_END * _STEPS + 1) / _STEPS
    terms = [np.array([math.erf(point) for point in x])]
    earlier, derivative = np.zeros_like(x), 2 / math.sqrt(math.pi) * np.exp(-x * x)
    for n in range(1, _DEGREE + 1):
        terms.append(derivative / math.factorial(n) / _STEPS**n)
        earlier, derivative = derivative, -2 * (x * derivative + (n - 1) * earlier)
    return terms[::-1]
