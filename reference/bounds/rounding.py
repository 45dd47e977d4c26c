"""The last rounding: from an interval of real values to the legal stored ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, FORMATS, gamma
from kernelproof.reference.bounds.interval import Interval, anywhere, either
from kernelproof.reference.bounds.precision import converted
from kernelproof.tensors import TensorSpec

_WORTH_SHIFTING = 4096  # elements
TIE_RULES: dict[str, Callable[[Array], Array]] = {
    "even": np.rint,
    "away": lambda steps: np.trunc(steps + np.copysign(0.5, steps)),
    "up": lambda steps: np.floor(steps + 0.5),
}


def rounded(result: Interval, dtype: DType, arithmetic: Arithmetic) -> Expected:
    format = FORMATS[dtype]

    nan = either(result.may_be_nan)
    # Where a type has no NaN, converting one is undefined.
    free = either(result.free, (arithmetic.glsl or not format.encoding.has_nan) and nan)

    def legal(part: Interval, nan: Any = False, **further: Any) -> Expected:
        if dtype in arithmetic.flushed:
            part = part.flushed(format.smallest_normal)
        part = _with_tolerance(part, dtype, arithmetic)
        lo, hi = converted(part.lo, part.hi, format, arithmetic)
        is_rounded = lo is hi and part.lo is part.exact
        value = _as_stored(format.held(lo if is_rounded else format.round(part.exact)), dtype)
        if not format.encoding.has_infinity:
            nan = either(nan, np.isinf(lo), np.isinf(hi))
        return Expected(dtype, value, lo, hi, part, nan, **further)

    first, *others = result.parts or [result]
    noise = None if arithmetic.tolerance else result.noise
    return legal(first, nan, free=free, alternatives=tuple(map(legal, others)), noise=noise)


def _as_stored(values: Array, dtype: DType) -> Array:
    """For values that the type holds exactly. numpy's own conversion to F16 is slow."""
    if dtype is not DType.F16 or values.size < _WORTH_SHIFTING:
        return values.astype(dtype.storage)
    # The factor is the difference between the two types' exponent biases.
    bits = (values.astype(np.float32) * np.float32(2.0**-112)).view(np.uint32)
    return np.asarray(bits >> 16 & 0x8000 | bits >> 13 & 0x7FFF).astype(np.uint16).view(np.float16)


def stored_as_is(values: Array, real: Interval, dtype: DType, arithmetic: Arithmetic) -> Expected:
    """Values that were only moved, on a device that may flush them or under a tolerance."""
    real = _with_tolerance(real, dtype, arithmetic)
    nan = real.may_be_nan
    return Expected(dtype, values, real.lo, real.hi, None, nan, arithmetic.glsl and nan)


def nearest_codes(
    result: Interval, output: TensorSpec, arithmetic: Arithmetic, operands: tuple[Array, ...]
) -> Expected:
    """Admits only the code of the exact result."""
    scale, zero = (output.along_channels(q) for q in output.quantization)
    steps = result.exact / scale
    codes = _clamped(TIE_RULES[arithmetic.rounding or "even"](steps) + zero, output)
    value = codes.astype(output.dtype.storage)
    return Expected(
        output.dtype, value, codes, codes, Interval.point(steps + zero), operands=operands
    )


def _clamped(codes: Array, output: TensorSpec) -> Array:
    """NaN becomes the least code."""
    codes = np.asarray(codes)
    codes.clip(*output.dtype.limits, out=codes)
    if anywhere(is_nan := np.isnan(codes)):
        codes[is_nan] = output.dtype.limits[0]
    return codes


def quantized(
    result: Interval,
    output: TensorSpec,
    arithmetic: Arithmetic,
    *,
    operands: tuple[Array, ...],
    integer_scales: Sequence[Any],
    exact_ties: bool,
) -> Expected:
    """One code is legal, or two where the result lies within its derived error of a tie."""
    scale, zero = (output.along_channels(q) for q in output.quantization)
    exact = result.exact / scale
    ends = (exact, exact) if result.is_point else (result.lo / scale, result.hi / scale)
    steps = Interval(exact, *ends)
    # A conversion, two roundings in the scale and a product, with the zero point perhaps added.
    error = gamma(4, F32.unit_roundoff) * (steps.magnitude + np.abs(zero))
    if arithmetic.requantization == "fixed":
        error = error + 2.0**-31 * steps.magnitude + _double_rounding(integer_scales, scale)
    steps = _with_tolerance(steps.widened(error), output.dtype, arithmetic)
    nearest = TIE_RULES[arithmetic.rounding or "even"](steps.exact)
    lo, hi = np.ceil(steps.lo - 0.5), np.floor(steps.hi + 0.5)
    if arithmetic.rounding and exact_ties and not arithmetic.tolerance:
        tie = np.abs(steps.exact - np.rint(steps.exact)) == 0.5
        lo, hi = np.where(tie, nearest, lo), np.where(tie, nearest, hi)
    value, lo, hi = (_clamped(end + zero, output) for end in (nearest, lo, hi))
    return Expected(
        output.dtype,
        value.astype(output.dtype.storage),
        lo,
        hi,
        Interval(steps.exact + zero, steps.lo + zero, steps.hi + zero),
        free=either(result.free, result.may_be_nan),
        operands=operands if arithmetic.consistent_ties and not arithmetic.tolerance else (),
    )


def _double_rounding(integer_scales: Sequence[Any], scale: Array) -> Any:
    """Rounding the product before a right shift by r, and again in it, adds 2^-(r+1) steps."""
    error: Any = 0.0
    for integer_scale in integer_scales:
        shift = -np.frexp(integer_scale / scale)[1]
        error = np.maximum(error, np.where(shift > 0, 2.0 ** -(shift + 1.0), 0))
    return error


def _with_tolerance(x: Interval, dtype: DType, arithmetic: Arithmetic) -> Interval:
    if not arithmetic.tolerance:
        return x
    size = np.where(np.isfinite(x.exact), np.maximum(np.abs(x.exact), 1), 0)
    return x.widened(arithmetic.tolerance * (size if dtype.is_float else 1))
