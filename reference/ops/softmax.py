import attrs
import numpy as np

from kernelproof.ops.softmax import Softmax
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, F64, gamma
from kernelproof.reference.bounds.interval import Interval, image, where
from kernelproof.tensors import Tensor, TensorSpec

_VANISHED = -1000.0  # exp is 0 from here down, in every type


def softmax(calc: Calculator, op: Softmax, x: Tensor, output: TensorSpec) -> Expected:
    wide, logits = calc.accumulator, calc.load(x)
    is_nan = np.isnan(logits.exact)
    may_ignore = calc.arithmetic.nan != "propagate" and is_nan.any()
    if may_ignore:  # an exponential that clamps its operand may take NaN for a masked logit
        logits = where(is_nan, calc.exact(-np.inf), logits)
    peak = np.max(logits.exact, op.axis, keepdims=True, initial=-np.inf)
    shifted = image(lambda d: np.maximum(d, _VANISHED), calc.sub(logits, calc.exact(peak)))
    # exp(d) as exp2(d * log2(e)) rounds the constant and the product.
    powers = calc.exp(shifted.widened(gamma(2, wide.unit_roundoff) * shifted.magnitude))
    # Vector exponentials build 2^n from exponent bits, and so cut off near the least normal value.
    cut_off = (F32 if F32 in wide.formats else F64).smallest_normal
    powers = _not_negative(powers.widened(2 * cut_off))
    # An online softmax multiplies its sum by exp(old peak - new peak), at worst at every element.
    total = _rescaled(wide, calc.sum(powers, op.axis, keepdims=True), x.shape[op.axis] - 1)
    total, powers = calc.within_ulp(total, 0.5), _rescaled(wide, powers, 1)
    result = calc.div(powers, total).joined(calc.mul(powers, calc.div(1.0, total)))
    masked = np.isneginf(logits.exact) & np.isfinite(peak)
    result = where(masked, calc.exact(0.0), _not_negative(result))
    if may_ignore:
        result = attrs.evolve(result, nan=result.nan | is_nan.any(op.axis, keepdims=True))
    if calc.arithmetic.nan != "propagate":
        result = result.freed(~np.isfinite(peak))
    return calc.store(result, output)


def _rescaled(calc: Calculator, x: Interval, times: int) -> Interval:
    """After so many multiplications by an exponential; their arguments' errors are counted."""
    ulp = calc.arithmetic.limit("exp", calc.narrowest.name)
    growth = 1 + gamma(max(times, 0) * (2 * ulp + 1), calc.unit_roundoff)
    return x.between(x.lo / growth, x.hi * growth)


def _not_negative(x: Interval) -> Interval:
    return x.between(np.maximum(x.lo, 0), x.hi)
