"""Bugs in reading and writing FP8 codes, and in summing their products. They hold for every op."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, FORMATS
from kernelproof.reference.bounds.rounding import TIE_RULES
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.wrong_output import NumericBug, WrongOutput

_LARGEST_IEEE_E4M3 = 240  # where the top exponent is kept for infinity and NaN


def _with_saturation(saturate: bool, failure: WrongOutput) -> Expected | None:
    differs = failure.op.arguments().get("saturate") == (not saturate)
    is_fp8 = failure.output.dtype.is_fp8
    return failure.redo(failure.op.replace(saturate=saturate)) if is_fp8 and differs else None


def _keeps_infinity(failure: WrongOutput) -> Expected | None:
    other = _with_saturation(False, failure)
    if other is None or other.real is None:
        return None
    return _replaced(failure, np.isinf(F32.round(other.real.exact)), other.value)


def _replaced(failure: WrongOutput, where: Any, codes: Any) -> Expected:
    """The kernel's own output where that is right, but these codes in the marked places."""
    expected = failure.expected
    right = np.where(expected.admits(failure.actual), failure.actual, expected.value)
    value = np.where(where, codes, right.astype(np.float64))
    is_nan = np.isnan(value)
    return Expected(expected.dtype, value.astype(right.dtype), value, value, nan=is_nan)


def _written(change: Callable[[WrongOutput, Array], Any]) -> NumericBug:
    """A bug that is given the right codes before their rounding."""

    def bug(failure: WrongOutput) -> Any:
        real = failure.expected.real
        return change(failure, real.exact) if failure.output.dtype.is_fp8 and real else None

    return bug


def _loses_nan(failure: WrongOutput, codes: Array) -> list[Expected]:
    numbers = (*failure.output.dtype.limits, 0)
    return [_replaced(failure, np.isnan(codes), number) for number in numbers]


def _rounded_otherwise(failure: WrongOutput, codes: Array, rounded: Array) -> Expected:
    format = FORMATS[failure.output.dtype]
    return _replaced(failure, rounded != format.round(codes), format.held(rounded))


def _ties_away(failure: WrongOutput, codes: Array) -> Expected:
    rounded = FORMATS[failure.output.dtype].round(codes, TIE_RULES["away"])
    return _either(failure, _rounded_otherwise(failure, codes, rounded))


def _rounds_twice(failure: WrongOutput, codes: Array) -> list[Expected]:
    format = FORMATS[failure.output.dtype]
    twice = (format.round(FORMATS[first].round(codes)) for first in ("F16", "BF16"))
    return [_either(failure, _rounded_otherwise(failure, codes, rounded)) for rounded in twice]


def _either(failure: WrongOutput, variant: Expected) -> Expected:
    """Where two codes are right, the kernel's quotient need not be the exact one."""
    expected = failure.expected
    if expected.lo is None or expected.hi is None:
        return variant
    nan_or_number = expected.nan & (np.isfinite(expected.lo) | np.isfinite(expected.hi))
    return attrs.evolve(variant, free=(expected.lo < expected.hi) | nan_or_number)


def _clamps_early(failure: WrongOutput, codes: Array) -> Expected | None:
    if failure.output.dtype is not DType.F8E4M3:
        return None
    beyond = np.abs(codes) > _LARGEST_IEEE_E4M3
    return _replaced(failure, beyond, np.copysign(_LARGEST_IEEE_E4M3, codes))


def _multiplies_by_the_scale(failure: WrongOutput) -> Expected | None:
    output = failure.output
    inverse = attrs.evolve(output, scale=1 / np.asarray(output.scale))
    return failure.redo(output=inverse) if output.dtype.is_fp8 else None


def _read(change: Callable[[Tensor, Array], Array]) -> NumericBug:
    """A bug that takes each FP8 input's codes for other values, which the type need not hold."""

    def bug(failure: WrongOutput) -> Expected | None:
        if not any(tensor.dtype.is_fp8 for tensor in failure.inputs):
            return None
        inputs = [
            Tensor.of(change(t, t.array.astype(np.float64)), t.spec) if t.dtype.is_fp8 else t
            for t in failure.inputs
        ]
        return failure.redo(inputs=inputs)

    return bug


def _as_the_other_type(tensor: Tensor, _values: Array) -> Array:
    other = DType.F8E5M2 if tensor.dtype is DType.F8E4M3 else DType.F8E4M3
    return tensor.array.view(other.storage).astype(np.float64)


def _with_the_implied_one(tensor: Tensor, values: Array) -> Array:
    normal = FORMATS[tensor.dtype].smallest_normal
    is_subnormal = (values != 0) & (np.abs(values) < normal)
    return np.where(is_subnormal, (values + np.copysign(normal, values)) / 2, values)


def _without_specials(tensor: Tensor, values: Array) -> Array:
    """Such a code has the fraction of the one with the exponent below, and twice its value."""
    one_exponent = 1 << FORMATS[tensor.dtype].precision - 1
    below = np.asarray(bits_of(tensor.array) - np.uint8(one_exponent)).view(tensor.dtype.storage)
    return np.where(np.isfinite(values), values, 2 * below.astype(np.float64))


def _with_an_ieee_top(tensor: Tensor, values: Array) -> Array:
    if tensor.dtype is not DType.F8E4M3:
        return values
    special = np.where(np.abs(values) == 256, values * np.inf, np.nan)
    return np.where(np.abs(values) > _LARGEST_IEEE_E4M3, special, values)


def _sums_in_fp22(declared: bool, failure: WrongOutput) -> Expected | Literal[False] | None:
    """With `declared`, it sums more terms in FP22 than its `promote_every` says."""
    arithmetic = failure.arithmetic
    applies = arithmetic.promote_every if declared else not arithmetic.fp8_accumulate
    if not (applies and failure.inputs[0].dtype.is_fp8):
        return None
    return failure.redo(fp8_accumulate="FP22", promote_every=None)


WIDENING: dict[str, NumericBug] = {
    "sums in FP22, as Hopper's FP8 matrix units do "
    '(if that is meant, declare `accumulate="FP22"`)': partial(_sums_in_fp22, False),
    "keeps its sums in FP22 for longer than the declared `promote_every`": partial(
        _sums_in_fp22, True
    ),
}
BUGS: dict[str, NumericBug] = {
    'saturates when told not to (if it always does, declare `when={"saturate": True}`)': partial(
        _with_saturation, True
    ),
    'does not saturate (if it never does, declare `when={"saturate": False}`)': partial(
        _with_saturation, False
    ),
    "saturates finite values, but not infinity": _keeps_infinity,
    "turns NaN into a number, as fmin and fmax do": _written(_loses_nan),
    "rounds ties away from zero, not to even": _written(_ties_away),
    "rounds twice: to F16 or BF16, and then to FP8": _written(_rounds_twice),
    "clamps at 240, though F8E4M3 reaches 448": _written(_clamps_early),
    "multiplies by the output's scale where it should divide": _multiplies_by_the_scale,
    "reads F8E4M3 as F8E5M2, or the reverse": _read(_as_the_other_type),
    "reads FP8 with the exponent bias of the FNUZ types": _read(lambda _, values: values / 2),
    "gives subnormal FP8 codes the implied leading 1": _read(_with_the_implied_one),
    "reads the FP8 codes for NaN and infinity as numbers": _read(_without_specials),
    "reads F8E4M3 codes above 240 as infinity or NaN": _read(_with_an_ieee_top),
    **WIDENING,
}
