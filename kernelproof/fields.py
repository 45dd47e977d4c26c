"""The fields of a case, and how each is read from text or from Python values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import attrs

from kernelproof import notation
from kernelproof.dtypes import DType, as_dtype, middle_code, narrowing
from kernelproof.errors import InvalidConfiguration, UsageError, require, unknown
from kernelproof.op import Op, op_class
from kernelproof.parameters import Pad, as_pad, integer
from kernelproof.signature import as_interval
from kernelproof.tensors import Shape, TensorInfo, TensorSpec, describe

# The fields that every op's cases have. An op's parameters are its further fields.
FIELDS = (
    *("op", "name", "shape", "dtype", "scale", "zero_point", "channel_axis"),
    *("out_dtype", "out_scale", "out_zero_point", "out_channel_axis"),
    *("memory_pad", "memory_order", "memory_step", "in_place", "values", "within", "data"),
)
YIELDING_FIELDS = ("scale", "within")
"""Where an op has a parameter of such a name, the field is `in_scale` or `in_within`."""
Within: TypeAlias = tuple[float, float] | None


class FieldError(InvalidConfiguration):
    """One field of a case is wrong by itself, whatever the others hold."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


def field_name(op: Op | type[Op], field: str) -> str:
    return f"in_{field}" if field in op.parameters() else field


def field_names(op: type[Op]) -> list[str]:
    return [*op.parameters(), *(field_name(op, field) for field in FIELDS)]


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except FieldError:
        raise
    except UsageError as error:
        raise FieldError(field, str(error)) from None


def _needed(fields: Mapping[str, Any], name: str) -> Any:
    if name not in fields:
        raise FieldError(name, "this field is missing")
    return fields[name]


def read_each(
    fields: Mapping[str, Any],
    name: str,
    count: int,
    read: Callable[[Any], Any],
    default: Any = None,
) -> list[Any]:
    """A field that has one entry for each of `count` tensors, or one for all."""
    if fields.get(name) is None:
        return [default] * count
    with _blaming(name):
        entries = [read(entry) for entry in notation.split_tensors(fields[name])]
    if len(entries) not in (1, count):
        raise FieldError(name, f"{len(entries)} entries for {count} tensors; give 1 or {count}")
    return entries if len(entries) == count else entries * count


def read_pad(entry: Any) -> Pad:
    return as_pad(notation.parse_value(entry))


def format_axes(numbers: Shape) -> str:
    return notation.format_shape(numbers) if numbers else "none"


def read_of_axes(
    fields: Mapping[str, Any], name: str, specs: Sequence[TensorSpec], read: Callable[[Any], Shape]
) -> tuple[Shape, ...]:
    """An entry for all tensors may have more axes than some of them, such as a bias."""
    entries = read_each(fields, name, len(specs), read, ())
    ranks = [len(spec.shape) for spec in specs]
    for entry, rank in zip(entries, ranks, strict=True):
        most = max(ranks) if len(set(entries)) == 1 else rank
        rule = f"{name} has more axes than its tensor"
        require(len(entry) <= most, rule, found=format_axes(entry), axes=most)
    return tuple(entries)


def read_steps(entry: Any) -> Shape:
    value = notation.parse_value(entry)
    numbers = () if value is None else value if isinstance(value, tuple | list) else (value,)
    return tuple(integer("each entry", number) for number in numbers)


def read_order(entry: Any) -> Shape:
    order = read_steps(entry)
    rule = "this names each of the last axes once, counted from 0, as in 1x0 or 0x2x3x1"
    require(sorted(order) == list(range(len(order))), rule, found=format_axes(order))
    return order


def _read_numbers(entry: Any) -> Any:
    if isinstance(entry, str) and entry.startswith("["):
        return notation.parse_numbers(entry)
    value = notation.parse_value(entry)
    require(not isinstance(value, str | bool), "this must be a number", found=repr(entry))
    return value


def _read_axis(entry: Any) -> int | None:
    value = notation.parse_value(entry)
    return None if value is None else integer("channel_axis", value)


def read_within(entry: Any) -> Within:
    is_list = isinstance(entry, str) and entry.startswith("[")
    ends = notation.parse_numbers(entry) if is_list else notation.parse_value(entry)
    return None if ends is None else as_interval(ends)


def read_op(fields: Mapping[str, Any]) -> Op:
    with _blaming("op"):
        given = _needed(fields, "op")
        cls: type[Op] = given if isinstance(given, type) else op_class(str(given).strip())
    known = cls.parameters()
    parameters = {}
    for name, value in fields.items():
        if name in known:
            with _blaming(name):
                parameters[name] = cls.normalised(name, notation.parse_value(value))
        elif name not in FIELDS and name not in field_names(cls):
            raise FieldError(name, unknown(f"{cls.name} field", name, field_names(cls)))
    for name, parameter in known.items():
        if parameter.default is attrs.NOTHING:
            _needed(fields, name)
    return cls(**parameters)


def read_inputs(fields: Mapping[str, Any], op: Op) -> tuple[TensorSpec, ...]:
    with _blaming("shape"):
        shapes = [notation.parse_shape(s) for s in notation.split_tensors(_needed(fields, "shape"))]
    count = len(shapes)
    dtypes = read_each(fields, "dtype", count, as_dtype, DType.F32)
    if len(set(dtypes)) == 1:
        dtypes = list(op.input_types(dtypes[0], count))
        (out_type,) = read_each(fields, "out_dtype", 1, as_dtype)
        dtypes = list(op.input_types_for(dtypes, out_type)) if out_type else dtypes
    scales = read_each(fields, field_name(op, "scale"), count, _read_numbers)
    zeros = read_each(fields, "zero_point", count, _read_numbers)
    axes = read_each(fields, "channel_axis", count, _read_axis)
    specs = []
    for index, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True)):
        # A table that multiplies F32 and QASYMM8 out gives its scale to both.
        if not dtype.is_quantized:
            specs.append(describe(shape, dtype))
            continue
        scale, zero = _chosen_quantization(dtype, index)
        scale = scale if scales[index] is None else scales[index]
        zero = zero if zeros[index] is None else zeros[index]
        specs.append(describe(shape, dtype, scale, zero, axes[index]))
    return tuple(specs)


def _chosen_quantization(dtype: DType, index: int) -> tuple[float, int]:
    """For a tensor that names none: a range of about 10, and an odd zero point off centre."""
    scale = (0.037, 0.043, 0.029)[index % 3] * narrowing(dtype)
    return scale, 0 if dtype.is_symmetric else middle_code(dtype) - 11 + 18 * (index % 3)


def read_output(fields: Mapping[str, Any], op: Op, inputs: Sequence[TensorSpec]) -> TensorInfo:
    (dtype,) = read_each(fields, "out_dtype", 1, as_dtype)
    main = inputs[min(op.main_input(), len(inputs) - 1)]
    if not (dtype or [*op.output_types(main.dtype), main.dtype][0]).is_quantized:
        return TensorInfo(dtype=dtype)
    (scale,) = read_each(fields, "out_scale", 1, _read_numbers)
    (zero,) = read_each(fields, "out_zero_point", 1, _read_numbers)
    (axis,) = read_each(fields, "out_channel_axis", 1, _read_axis)
    if scale is None and not main.dtype.is_quantized:
        scale, chosen_zero = _chosen_quantization(dtype, 0)
        zero = chosen_zero if zero is None else zero
    elif scale is None:
        scale = op.usual_scale(*inputs)
    return TensorInfo(None, dtype, scale, zero, axis)


def read_in_place(given: Any) -> int | None:
    value = notation.parse_value(given)
    if value is None or value is False:
        return None
    with _blaming("in_place"):
        return 0 if value is True else integer("in_place", value, least=0)
