from typing import Any

import attrs
import numpy as np

from kernelproof.ops.softmax import Softmax
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, F64, gamma
from kernelproof.reference.bounds.images import image
from kernelproof.reference.bounds.interval import Interval, anywhere, where
from kernelproof.tensors import Tensor, TensorSpec

_VANISHED = -1000.0  # exp is 0 from here down, in every type
_NEGLIGIBLE = 2.0**-100  # far below any rounding of a sum of at least 1, however many there are


def softmax(calc: Calculator, op: Softmax, x: Tensor, output: TensorSpec) -> Expected:
    wide, logits = calc.accumulator, calc.load(x)
    is_nan = np.isnan(logits.exact)
    may_ignore = calc.arithmetic.nan != "propagate" and is_nan.any()
    if may_ignore:  # an exponential that clamps its operand may take NaN for a masked logit
        logits = where(is_nan, calc.exact(-np.inf), logits)
    peak = np.max(logits.exact, op.axis, keepdims=True, initial=-np.inf)
    powers = _powers(calc, calc.sub(logits, calc.exact(peak)))
    total = _total(calc, powers, op.axis)
    powers = powers if calc.skips(powers) else _rescaled(wide, powers, 1)
    result = calc.div(powers, total)
    if not calc.skips(result):
        result = _not_negative(result.joined(calc.mul(powers, calc.div(1.0, total))))
    if (masked := logits.exact == -np.inf).any():
        result = where(masked & np.isfinite(peak), calc.exact(0.0), result)
    if may_ignore:
        result = attrs.evolve(result, nan=result.nan | is_nan.any(op.axis, keepdims=True))
    if calc.arithmetic.nan != "propagate":
        result = result.freed(~np.isfinite(peak))
    return calc.store(result, output)


def _powers(calc: Calculator, shifted: Interval) -> Interval:
    if calc.skips(shifted):
        return calc.exp(shifted)
    wide, shifted = calc.accumulator, image(lambda d: np.maximum(d, _VANISHED), shifted)
    # exp(d) as exp2(d * log2(e)) rounds the constant and the product.
    powers = calc.exp(shifted.widened(gamma(2, wide.unit_roundoff) * shifted.magnitude))
    # Vector exponentials build 2^n from exponent bits, and so cut off near the least normal value.
    cut_off = (F32 if F32 in wide.formats else F64).smallest_normal
    return _not_negative(powers.widened(2 * cut_off))


def _total(calc: Calculator, powers: Interval, axis: int) -> Interval:
    """An online softmax multiplies its sum by exp(old peak - new peak), at worst at every element.

    That factor is exp(0) unless the peak rises, which it can do only at a term that counts.
    """
    wide, steps = calc.accumulator, powers.shape[axis] - 1
    vanishes = powers.hi < _NEGLIGIBLE
    if calc.skips(powers):  # the products at the terms that count are most of the error
        counted = steps - (anywhere(vanishes) and np.sum(vanishes, axis, keepdims=True))
        total = _rescaled(wide, calc.exact(np.sum(powers.exact, axis, keepdims=True)), counted)
        return total.between(np.maximum(total.lo, 1), total.hi)
    dense = _rescaled(wide, calc.sum(powers, axis, keepdims=True), steps)
    # A polynomial's exp(0) may be one rounding off. This also covers the terms that vanish.
    drift = gamma(steps + 1, min(F32.unit_roundoff, wide.unit_roundoff))
    lo, hi = dense.lo, dense.hi
    if vanishes.any() and wide.narrowest.name not in calc.arithmetic.truncated:
        counting = calc.sum(where(vanishes, calc.exact(0.0), powers), axis, keepdims=True)
        sparse = _rescaled(wide, counting, np.sum(~vanishes, axis, keepdims=True) - 1)
        lo, hi = np.fmax(lo, sparse.lo * (1 - drift)), np.fmin(hi, sparse.hi * (1 + drift))
    # The peak's own term is never scaled down, and adding to it never lowers the sum.
    peak = _rescaled(wide, calc.max(powers, axis, keepdims=True), 1)
    return calc.within_ulp(dense.between(np.fmax(lo, peak.lo * (1 - drift)), hi), 0.5)


def _rescaled(calc: Calculator, x: Interval, times: Any) -> Interval:
    """After so many multiplications by an exponential; their arguments' errors are counted."""
    ulp = calc.arithmetic.limit("exp", calc.narrowest.name)
    growth = 1 + gamma(np.maximum(times, 0) * (2 * ulp + 1), calc.unit_roundoff)
    return x.between(x.lo / growth, x.hi * growth)


def _not_negative(x: Interval) -> Interval:
    return x.between(np.maximum(x.lo, 0), x.hi)
