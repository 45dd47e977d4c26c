"""How far a device's functions may be off: a limit in ULP, and errors that depend on the operand.

GLSL's figures are from GLSL ES, "Range and Precision", and for mediump from its conformance tests
(dEQP). Those of `fast_math` are from CUDA's table of intrinsic functions.
"""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.formats import F16, F32, Format
from kernelproof.reference.bounds.interval import Interval

_TANH_SATURATES = 10.0  # tanh is 1 in F32 from here on


@attrs.frozen
class _Approximations:
    """Functions that hardware builds from its own exp2, log2 and sine."""

    exp_ulp: float
    exp_ulp_per_unit: float
    """Times |x|, since exp2(x * log2(e)) rounds its exponent."""
    log_ulp: float
    log_near_one: float
    """The absolute error on [0.5, 2]."""
    sine: float
    """The absolute error on [-pi, pi]."""
    sine_per_unit: float
    """Times |x|, further out."""


_HIGHP = _Approximations(3, 2, 3, 2**-21, 2**-11, 2**-12)
_MEDIUMP = _Approximations(2, 2, 2, 2**-7, 0, 2**-10)
# CUDA counts ULP from the rounded result, which adds 0.5. It gives no figure for the sine beyond
# pi, where the rounding of x / (2 pi) makes the error grow in proportion.
FAST_MATH = _Approximations(2.5, 1.173, 3.5, 2**-21.41, 2**-21.19, 2**-21.19 / math.pi)


def _approximations(arithmetic: Arithmetic, format: Format) -> _Approximations | None:
    if arithmetic.glsl:
        return _HIGHP if format is F32 else _MEDIUMP if format is F16 else None
    return FAST_MATH if arithmetic.fast_math and format is F32 else None


def allowed_error(
    function: str, operands: Sequence[Interval], arithmetic: Arithmetic, format: Format, at: Array
) -> Any:
    """The absolute error of a function that is computed in `format` and should give `at`."""
    ulp = format.ulp(at)
    usual = arithmetic.limit(function, format.name) * ulp
    device = _approximations(arithmetic, format)
    if device is None or not operands:
        return usual
    relative_ulp = 2 * format.unit_roundoff
    x, vanishes = operands[0].magnitude, -math.log(format.smallest / 2)
    near_one = (x >= 0.5) & (abs(operands[0]).lo <= 2)

    def exp_ulp(operand: Any) -> Any:
        return device.exp_ulp + device.exp_ulp_per_unit * operand

    if function == "exp":
        error = exp_ulp(np.minimum(x, vanishes)) * ulp
    elif function == "log":
        error = np.where(near_one, device.log_near_one, device.log_ulp * ulp)
    elif function in ("sin", "cos"):
        error = np.maximum(device.sine, np.where(x > math.pi, x * device.sine_per_unit, 0))
    elif function == "pow":
        # exp2(y * log2(x)): an absolute error in the exponent is a relative one in the result.
        y, logarithm = operands[1].magnitude, np.abs(np.log2(x))
        in_logarithm = np.maximum(
            near_one * device.log_near_one, device.log_ulp * relative_ulp * logarithm
        )
        in_exponent = y * (in_logarithm + relative_ulp * logarithm)
        in_exp2 = exp_ulp(np.minimum(y * logarithm, vanishes / math.log(2))) * relative_ulp
        error = usual + np.abs(at) * np.expm1(math.log(2) * in_exponent + in_exp2)
    elif function == "tanh" and arithmetic.glsl:
        # sinh / cosh: the errors of exp(x) and exp(-x) do not cancel when their values do.
        error = usual + exp_ulp(np.minimum(x, _TANH_SATURATES)) * relative_ulp * (1 + np.abs(at))
    else:
        return usual
    return np.maximum(usual, np.where(np.isfinite(error), error, 0))


def beyond_the_divisors_range(
    quotient: Interval, x: Interval, y: Interval, arithmetic: Arithmetic, format: Format
) -> Interval:
    """Hardware multiplies by 1 / y, which it cannot form if that or y itself is subnormal."""
    if _approximations(arithmetic, format) is None:
        return quotient
    size, normal = abs(y), format.smallest_normal
    small, large = size.lo < normal, (size.hi > 1 / normal) & np.isfinite(size.lo)
    if arithmetic.glsl:
        return quotient.freed(small | large)
    for where, reciprocal in ((small, np.inf), (large, 0.0)):
        if np.any(where):
            product = x.exact * np.copysign(reciprocal, y.exact)
            quotient = quotient.joined(Interval.point(product), where)
    return quotient
