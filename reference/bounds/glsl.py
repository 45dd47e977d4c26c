"""The errors of GLSL ES functions that depend on the operand ("Range and Precision")."""

from typing import Any

import numpy as np

from kernelproof.reference.bounds.formats import F32
from kernelproof.reference.bounds.interval import Interval

_ULP = 2 * F32.unit_roundoff  # relative to the value, at most
_LOG_ERROR_NEAR_ONE = 2.0**-21
_TANH_SATURATES = 10.0  # tanh is 1 in F32 from here on


def undefined_divisor(divisor: Interval) -> Any:
    magnitude = np.abs(divisor.exact)
    return (magnitude < 2.0**-126) | ((magnitude > 2.0**126) & np.isfinite(magnitude))


def inherited_error(function: str, result: Interval, *operands: Interval) -> Any:
    """The absolute error that a function may make on top of its limit in ULP."""
    x = operands[0].magnitude
    if function == "exp":
        error = 2 * x * _ULP * result.magnitude
    elif function == "log":
        error = _log_error(operands[0].lo, x, 0.0)
    elif function == "tanh":
        # sinh / cosh: the errors of exp(x) and exp(-x) do not cancel when their values do.
        error = (3 + 2 * np.minimum(x, _TANH_SATURATES)) * _ULP * (1 + result.magnitude)
    elif function == "pow":
        # exp2(y * log2(x)): an absolute error in the exponent is a relative one in the result.
        y, logarithm = operands[1].magnitude, np.abs(np.log2(x))
        in_exponent = y * (_log_error(x, x, 3 * _ULP * logarithm) + _ULP * logarithm)
        error = (np.expm1(np.log(2) * in_exponent) + 2 * y * logarithm * _ULP) * result.magnitude
    else:
        return 0.0
    return np.where(np.isfinite(error), error, 0.0)


def _log_error(lo: Any, hi: Any, elsewhere: Any) -> Any:
    return np.where((hi >= 0.5) & (lo <= 2), _LOG_ERROR_NEAR_ONE, elsewhere)
