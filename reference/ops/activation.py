"""Fused activations, bounded step by step through their formulas."""

import math
from collections.abc import Callable

import numpy as np

from kernelproof.activation import Activation
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.formats import gamma
from kernelproof.reference.bounds.images import image, is_finite
from kernelproof.reference.bounds.interval import Interval


def activated(calc: Calculator, activation: Activation | None, t: Interval) -> Interval:
    """The activation of a result, which the kernel may first round to the tensor's type."""
    if activation is None:
        return t
    return _FORMULAS[activation.name](calc, calc.within_ulp(t, 0.5), activation.a, activation.b)


def _leaky_relu(calc: Calculator, t: Interval, a: float, _b: float) -> Interval:
    """As max(t, 0) + a * min(t, 0) it gives 0 for NaN, where a kernel may ignore that in both."""
    result = calc.by_sign(t, t, calc.mul(a, t))
    if calc.arithmetic.nan == "propagate" or not np.any(t.may_be_nan):
        return result
    return result.or_else((Interval.point(0.0), t.may_be_nan))


def _logistic(calc: Calculator, t: Interval, _a: float, _b: float) -> Interval:
    return calc.div(1.0, calc.add(1.0, calc.exp(-t)))


def _swish(calc: Calculator, t: Interval, a: float, _b: float) -> Interval:
    divisor = calc.add(1.0, calc.exp(-calc.mul(a, t)))
    return _with_limit(calc.div(t, divisor).joined(calc.mul(t, calc.div(1.0, divisor))), t)


def _soft_relu(calc: Calculator, t: Interval, _a: float, _b: float) -> Interval:
    """The plain formula overflows for large t. That is legal, and so is the true value."""
    true_value = calc.monotone(lambda x: np.logaddexp(0, x), t, ulp="log")
    return true_value.joined(calc.log(calc.add(1.0, calc.exp(t))))


def _elu(calc: Calculator, t: Interval, a: float, _b: float) -> Interval:
    """exp(t) - 1 is either two steps or one call of expm1, which has the limit of exp."""
    in_one_call = calc.monotone(np.expm1, t, ulp="exp")
    return calc.by_sign(t, t, calc.mul(a, calc.sub(calc.exp(t), 1.0).joined(in_one_call)))


def _gelu(calc: Calculator, t: Interval, _a: float, _b: float) -> Interval:
    gate = calc.add(1.0, calc.erf(calc.div(t, math.sqrt(2))))
    halved_first = calc.mul(calc.mul(0.5, t), gate)
    return _with_limit(halved_first.joined(calc.mul(0.5, calc.mul(t, gate))), t)


def _hard_swish(calc: Calculator, t: Interval, _a: float, _b: float) -> Interval:
    six_times = calc.mul(t, calc.clamp(calc.add(t, 3.0), 0.0, 6.0))
    by_definition = calc.div(six_times, 6.0).joined(calc.mul(six_times, 1 / 6))
    # The other usual form, t * clamp(t / 6 + 0.5, 0, 1), cancels near -3.
    error = gamma(3, calc.unit_roundoff) * (t.magnitude / 6 + 0.5)
    ramp = image(lambda x: x / 6 + 0.5, t).widened(error)
    gated = calc.mul(t, calc.clamp(ramp, 0.0, 1.0))
    return _with_limit(by_definition.joined(gated), t)


def _with_limit(result: Interval, t: Interval) -> Interval:
    """An infinite t times a gate of 0 is NaN by the formula, and 0 in the limit."""
    if is_finite(t.lo, t.hi):
        return result
    infinite = np.isinf(t.lo) | np.isinf(t.hi)
    return result.joined(Interval.point(0.0), where=infinite & result.may_be_nan)


_FORMULAS: dict[str, Callable[[Calculator, Interval, float, float], Interval]] = {
    "identity": lambda calc, t, a, b: t,
    "linear": lambda calc, t, a, b: calc.add(calc.mul(a, t), b),
    "relu": lambda calc, t, a, b: calc.maximum(t, 0.0),
    "bounded_relu": lambda calc, t, a, b: calc.clamp(t, 0.0, a),
    "lu_bounded_relu": lambda calc, t, a, b: calc.clamp(t, b, a),
    "leaky_relu": _leaky_relu,
    "abs": lambda calc, t, a, b: abs(t),
    "square": lambda calc, t, a, b: calc.square(t),
    "sqrt": lambda calc, t, a, b: calc.sqrt(t),
    "logistic": _logistic,
    "tanh": lambda calc, t, a, b: calc.mul(a, calc.tanh(calc.mul(b, t))),
    "soft_relu": _soft_relu,
    "elu": _elu,
    "hard_swish": _hard_swish,
    "gelu": _gelu,
    "swish": _swish,
}
