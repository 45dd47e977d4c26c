"""Bugs in rounding, quantization and precision. They are tried for every op."""

from collections.abc import Callable
from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.activation import Activation
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs import blocks, conventions, fp8
from kernelproof.validation.diagnose.known_bugs.wrong_output import NumericBug, WrongOutput


def _rounded_by(failure: WrongOutput, rule: Callable[[Array], Array]) -> Expected | None:
    expected, dtype = failure.expected, failure.output.dtype
    if expected.real is None:
        return None
    ends = expected.real.exact, expected.real.lo, expected.real.hi
    if dtype.is_float:
        value, lo, hi = (FORMATS[dtype].round(end, rule) for end in ends)
    else:
        value, lo, hi = (np.clip(rule(end), *dtype.limits) for end in ends)
    return attrs.evolve(expected, value=value.astype(dtype.storage), lo=lo, hi=hi)


def _truncates(failure: WrongOutput) -> list[Expected]:
    zero = failure.output.along_channels(failure.output.zero_point)
    before_the_zero_point = _rounded_by(failure, lambda steps: np.trunc(steps - zero) + zero)
    return list(filter(None, [before_the_zero_point, _rounded_by(failure, np.trunc)]))


def _wraps(failure: WrongOutput) -> Expected | None:
    real, dtype = failure.expected.real, failure.output.dtype
    if real is None or not dtype.is_quantized or dtype.is_fp8:
        return None
    codes = np.ceil(real.lo - 0.5), np.floor(real.hi + 0.5)
    if not np.any((codes[0] < dtype.limits[0]) | (codes[1] > dtype.limits[1])):
        return None
    lo, hi = (code.astype(np.int64).astype(dtype.storage) for code in codes)
    return Expected(dtype, np.where(failure.actual == hi, hi, lo), free=failure.expected.free)


def _other_tie_rule(failure: WrongOutput) -> list[Expected]:
    declared = failure.arithmetic.rounding
    return [failure.redo(rounding=None, consistent_ties=False)] if declared else []


def _with_inputs(
    failure: WrongOutput, change: Callable[[Tensor], dict[str, Any]]
) -> Expected | None:
    if not all(t.dtype.is_quantized and t.channel_axis is None for t in failure.inputs):
        return None
    changed = [Tensor.of(t.array, attrs.evolve(t.spec, **change(t))) for t in failure.inputs]
    return failure.redo(inputs=changed)


def _quantization_of(tensor: Tensor) -> dict[str, Any]:
    return {"scale": tensor.scale, "zero_point": tensor.zero_point}


def _with_output(failure: WrongOutput, **changes: Any) -> Expected | None:
    applies = failure.op.requantizes and failure.output.dtype.is_quantized
    per_tensor = failure.output.channel_axis is None and failure.inputs[0].channel_axis is None
    return (
        failure.redo(output=attrs.evolve(failure.output, **changes))
        if applies and per_tensor
        else None
    )


def _as_unsigned(failure: WrongOutput) -> Expected | None:
    """The bits of every tensor are read and written as QASYMM8, under the same zero points."""
    signed, specs = DType.QASYMM8_SIGNED, [*(t.spec for t in failure.inputs), failure.output]
    if not failure.op.requantizes or any(spec.dtype is not signed for spec in specs):
        return None
    *likes, output = (attrs.evolve(spec, dtype=DType.QASYMM8) for spec in specs)
    arrays = (tensor.array.view(np.uint8) for tensor in failure.inputs)
    result = failure.redo(inputs=list(map(Tensor.of, arrays, likes)), output=output)
    bits = failure.actual.view(np.uint8)
    value = np.where(result.admits(bits), bits, result.value).astype(np.uint8)
    return Expected(signed, value.view(np.int8), free=result.free)


def _without_activation(failure: WrongOutput) -> Expected | None:
    fused = isinstance(failure.op.arguments().get("activation"), Activation)
    return failure.redo(failure.op.replace(activation=None)) if fused else None


def _clamps_at_code_zero(failure: WrongOutput) -> Expected | None:
    plain = failure.output.dtype.is_quantized and _without_activation(failure)
    if not plain or failure.op.activation.name != "relu":
        return None
    lo, hi = (plain.value if end is None else end for end in (plain.lo, plain.hi))
    value, lo, hi = (np.maximum(codes, 0) for codes in (plain.value, lo, hi))
    return attrs.evolve(plain, value=value, lo=lo, hi=hi)


def _narrows_a_factor(failure: WrongOutput) -> Expected | None:
    """Where F16 can hold the factor, the bounds already allow for rounding it."""
    plain = failure.output.dtype.is_float and _without_activation(failure)
    if not plain or failure.op.activation.name != "linear":
        return None
    factor = np.float16(failure.op.activation.a)
    result = (plain.value.astype(float) * factor).astype(plain.dtype.storage)
    return Expected(plain.dtype, result) if np.isinf(factor) else None


def _narrows_the_inputs(failure: WrongOutput) -> Expected | None:
    if failure.inputs[0].dtype not in (DType.F32, DType.F64):
        return None
    arrays = (t.array.astype(np.float16).astype(t.array.dtype) for t in failure.inputs)
    return failure.redo(inputs=list(map(Tensor.of, arrays, (t.spec for t in failure.inputs))))


def _narrows_the_result(failure: WrongOutput, name: str) -> Expected | None:
    expected, narrow = failure.expected, FORMATS[name]
    if expected.dtype not in (DType.F32, DType.F64):
        return None
    value, lo, hi = (
        narrow.round((expected.value if end is None else end).astype(float))
        for end in (expected.value, expected.lo, expected.hi)
    )
    # Between the ends, only values of the narrow type will do.
    nearest = np.clip(narrow.round(failure.actual.astype(float)), lo, hi)
    value = np.where(np.isnan(nearest), value, nearest).astype(expected.dtype.storage)
    return Expected(expected.dtype, value, free=expected.free)


def _narrowed(failure: WrongOutput, **fact: str) -> Expected | Literal[False] | None:
    """Where a narrow result explains the errors, they are no evidence for a narrow sum."""
    cast = _narrows_the_result(failure, "F16")
    is_cast = cast and cast.admits(failure.actual).all()
    return None if is_cast else failure.narrowed(**fact)


def _flushes(failure: WrongOutput) -> Expected | None:
    return failure.redo(flushed=frozenset(FORMATS)) if failure.inputs[0].dtype.is_float else None


def _as_first_channel(spec: TensorSpec, field: str) -> TensorSpec:
    values = getattr(spec, field)
    if spec.channel_axis is None:
        return spec
    return attrs.evolve(spec, **{field: values[:1] * len(values)})


def _reads_first_channel(failure: WrongOutput, field: str) -> list[Expected]:
    """Of all tensors, or of one where several have channels."""
    specs = [*(tensor.spec for tensor in failure.inputs), failure.output]
    places = tuple(i for i, spec in enumerate(specs) if _as_first_channel(spec, field) != spec)
    forms = []
    for chosen in dict.fromkeys([places, *zip(places)] if places else []):
        *inputs, output = (
            _as_first_channel(spec, field) if index in chosen else spec
            for index, spec in enumerate(specs)
        )
        arrays = (tensor.array for tensor in failure.inputs)
        forms.append(failure.redo(inputs=list(map(Tensor.of, arrays, inputs)), output=output))
    return forms


def _multiplies_in_tf32(failure: WrongOutput) -> Expected | Literal[False] | None:
    wide = failure.inputs[0].dtype in (DType.F32, DType.F64) and not failure.arithmetic.multiply
    return _narrowed(failure, multiply="TF32") if wide else None


def _accumulates_in(failure: WrongOutput, dtype: DType) -> Expected | Literal[False] | None:
    """A kernel on BF16 tensors, such as cuBLAS's with split K, has no reason to sum in F16."""
    likely = DType.BF16 if failure.inputs[0].dtype is DType.BF16 else DType.F16
    return _narrowed(failure, accumulate=dtype.value) if dtype is likely else None


_TF32 = "multiplies in TF32 (see `multiply`)"
_F16_SUMS = "accumulates in F16 (see `accumulate`)"
_BF16_SUMS = "accumulates in BF16 (see `accumulate`)"
WIDENING = (*fp8.WIDENING, _TF32, _F16_SUMS, _BF16_SUMS)
"""These match any error within their wide bounds, so a match has to be put to a further test."""

BUGS: dict[str, NumericBug] = {
    **conventions.BUGS,
    **blocks.BUGS,
    **fp8.BUGS,
    "uses the first channel's scale for all": lambda t: _reads_first_channel(t, "scale"),
    "uses the first channel's zero point for all": lambda t: _reads_first_channel(t, "zero_point"),
    _TF32: _multiplies_in_tf32,
    "truncates where it should round": _truncates,
    "rounds down where it should round to nearest": lambda t: _rounded_by(t, np.floor),
    "rounds up where it should round to nearest": lambda t: _rounded_by(t, np.ceil),
    "wraps where it should saturate": _wraps,
    "breaks ties by another rule than the declared one": _other_tie_rule,
    "reads every input with the first one's scale and zero point": lambda t: _with_inputs(
        t, lambda _: _quantization_of(t.inputs[0])
    ),
    "writes with the first input's scale and zero point, not the output's": lambda t: _with_output(
        t, **_quantization_of(t.inputs[0])
    ),
    "takes the inputs' zero points for 0": lambda t: (
        _with_inputs(t, lambda _: {"zero_point": 0}) if t.op.requantizes else None
    ),
    "takes signed codes for unsigned ones": _as_unsigned,
    "leaves out the output's zero point": lambda t: _with_output(t, zero_point=0),
    "clamps ReLU at code 0, not at the zero point": _clamps_at_code_zero,
    "leaves out the activation": _without_activation,
    "narrows a scalar factor to F16, where it overflows": _narrows_a_factor,
    "flushes subnormals to zero (see `flush_subnormals`)": _flushes,
    "drops NaN in a minimum or maximum (see `nan`)": lambda t: (
        t.redo(nan="ignore") if t.arithmetic.nan == "propagate" else None
    ),
    "rounds its inputs to F16": _narrows_the_inputs,
    "rounds its result to F16": lambda t: _narrows_the_result(t, "F16"),
    "rounds its result to BF16": lambda t: _narrows_the_result(t, "BF16"),
    _F16_SUMS: lambda t: _accumulates_in(t, DType.F16),
    _BF16_SUMS: lambda t: _accumulates_in(t, DType.BF16),
}
