"""A case: an op, its tensors, where their values come from and how they lie in memory.

A case's id spells out its dataset fields, so the id alone is enough to rebuild it.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import zip_longest
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof import notation
from kernelproof.dtypes import DType, as_dtype, middle_code, narrowing
from kernelproof.errors import InvalidConfiguration, UsageError, require, unknown
from kernelproof.op import Op, op_class, signature_of
from kernelproof.parameters import NO_PAD, Pad, as_pad, integer
from kernelproof.signature import Axes, as_interval
from kernelproof.strides import DENSE, VIEWS, View
from kernelproof.tensors import Shape, TensorInfo, TensorSpec, describe

# The fields that every op's cases have. An op's parameters are its further fields.
FIELDS = (
    *("op", "name", "shape", "dtype", "scale", "zero_point", "channel_axis"),
    *("out_dtype", "out_scale", "out_zero_point", "out_channel_axis"),
    *("memory_pad", "memory_order", "memory_step", "in_place", "values", "within", "data"),
)
YIELDING_FIELDS = ("scale", "within")
"""Where an op has a parameter of such a name, the field is `in_scale` or `in_within`."""
DEFAULT_VALUES = "uniform"
Within: TypeAlias = tuple[float, float] | None


class FieldError(InvalidConfiguration):
    """One field of a case is wrong by itself, whatever the others hold."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


@attrs.frozen(slots=False, eq=False, repr=False)
class Case:
    """Plain data that, with a seed, fixes everything a kernel is given."""

    op: Op
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    values: str = DEFAULT_VALUES
    """The generator of the inputs' values, unless there is `data`."""
    data: tuple[str, ...] = ()
    """For each input, a list of stored values in square brackets or an array file's path."""
    memory_pad: tuple[Pad, ...] = ()
    """For each input and output, the `pad` of its view. Empty if all tensors are dense."""
    in_place: int | None = None
    """The input whose memory is also the first output."""
    name: str = ""
    within: tuple[Within, ...] = ()
    """For each input, the least and the greatest stored value that the generator may give."""
    memory_order: tuple[Shape, ...] = ()
    memory_step: tuple[Shape, ...] = ()
    """Likewise, the `order` and the `steps` of each view."""

    @property
    def tensors(self) -> tuple[TensorSpec, ...]:
        return self.inputs + self.outputs

    @cached_property
    def views(self) -> tuple[View, ...]:
        """One for each input and output."""
        parts = zip_longest(self.memory_pad, self.memory_order, self.memory_step, fillvalue=())
        given = [View(pad or NO_PAD, order, steps) for pad, order, steps in parts]
        return (*given, *[DENSE] * len(self.tensors))[: len(self.tensors)]

    @cached_property
    def view_kinds(self) -> tuple[str, ...]:
        """Those of `VIEWS` that some tensor is. There is none in a dense case."""
        found = {kind for view in self.views if view != DENSE for kind in view.kinds}
        return tuple(kind for kind in VIEWS if kind in found)

    def view_traits(self) -> list[str]:
        """What is true of the views, such as "input 1 is permuted", the more telling first."""
        tensors = [("input", index) for index in range(len(self.inputs))]
        tensors += [("output", index) for index in range(len(self.outputs))]
        found = [(*t, k) for t, view in zip(tensors, self.views, strict=True) for k in view.kinds]
        subjects = ("{0} {1}", "an {0}", "a tensor")
        forms = [f"{subject} is {what}" for what in ("{2}", "strided") for subject in subjects]
        return list(dict.fromkeys(form.format(*each) for form in forms for each in found))

    @property
    def dtype(self) -> DType:
        """The type under which the case is reported."""
        return self.inputs[self.op.main_input()].dtype

    @cached_property
    def axes(self) -> Axes | None:
        """The inputs' named axes, if the op has a signature."""
        signature = signature_of(self.op)
        return signature.bind(self.op, [s.shape for s in self.inputs]) if signature else None

    @property
    def broadcasts(self) -> bool:
        """Whether an input is repeated to match another."""
        return bool(self.axes and self.axes.repeated)

    @property
    def modifiable(self) -> tuple[int, ...]:
        """The inputs that a kernel may overwrite."""
        signature, indices = signature_of(self.op), range(len(self.inputs))
        return tuple(i for i in indices if signature and signature.operand(i).may_modify)

    @cached_property
    def size(self) -> int:
        """The number of elements in all tensors."""
        return sum(spec.size for spec in self.tensors)

    @cached_property
    def id(self) -> str:
        fields = self.fields()
        op = fields.pop("op")
        return " ".join([op, *(f"{name}={_quoted(text)}" for name, text in fields.items())])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Case({self.id!r})"

    def fields(self) -> dict[str, str]:
        """The case as a dataset would hold it, without the fields that are at their default."""
        fields = {"op": self.op.name} | ({"name": self.name} if self.name else {})
        fields["shape"] = "+".join(notation.format_shape(spec.shape) for spec in self.inputs)
        fields["dtype"] = _joined([spec.dtype for spec in self.inputs])
        for name, parameter in self.op.parameters().items():
            value = getattr(self.op, name)
            if parameter.default is attrs.NOTHING or value != self.op.default(name):
                fields[name] = notation.format_value(value)
        quantization = _quantization_fields("", self.inputs)
        fields |= {field_name(self.op, name): text for name, text in quantization.items()}
        if self.outputs[0].dtype != self.inputs[0].dtype:
            fields["out_dtype"] = self.outputs[0].dtype.value
        if self.op.requantizes:
            fields |= _quantization_fields("out_", self.outputs[:1])
        if any(map(any, self.memory_pad)):
            fields["memory_pad"] = _joined([notation.format_value(v.pad) for v in self.views])
        if any(self.memory_order):
            fields["memory_order"] = _joined([_format_axes(view.order) for view in self.views])
        if any(self.memory_step):
            fields["memory_step"] = _joined([_format_axes(view.steps) for view in self.views])
        if self.in_place is not None:
            fields["in_place"] = str(self.in_place)
        if self.data:
            fields["data"] = "+".join(self.data)
        elif self.values != DEFAULT_VALUES:
            fields["values"] = self.values
        if self.within and not self.data:
            ends = [notation.format_numbers(w) if w else "none" for w in self.within]
            fields[field_name(self.op, "within")] = _joined(ends)
        return fields

    @staticmethod
    def parse(case_id: str) -> "Case":
        """The case that an id stands for."""
        return Case.from_fields(fields_of(case_id))

    @staticmethod
    def from_fields(fields: Mapping[str, Any]) -> "Case":
        """A case from dataset fields, given as text or as Python values.

        Raises `FieldError` for one bad field and `InvalidConfiguration` for a bad combination.
        """
        op = _read_op(fields)
        inputs = _read_inputs(fields, op)
        outputs = op.infer(inputs, _read_output(fields, op, inputs))
        data = notation.split_data(fields["data"]) if fields.get("data") else []
        if data and len(data) != len(inputs):
            raise FieldError("data", f"{len(data)} entries for {len(inputs)} inputs")
        return Case(
            op,
            inputs,
            outputs,
            values=str(fields.get("values") or DEFAULT_VALUES).strip().lower(),
            data=tuple(data),
            memory_pad=tuple(_each(fields, "memory_pad", len(inputs + outputs), _read_pad, NO_PAD)),
            memory_order=_of_axes(fields, "memory_order", inputs + outputs, _read_order),
            memory_step=_of_axes(fields, "memory_step", inputs + outputs, _read_steps),
            in_place=_read_in_place(fields.get("in_place")),
            name=str(fields.get("name") or ""),
            within=tuple(_each(fields, field_name(op, "within"), len(inputs), _read_within)),
        ).checked()

    def checked(self) -> "Case":
        """With its memory checked, and in the one form that its id gives back."""
        pairs = zip(self.views, self.tensors, strict=True)
        views = [v if v is DENSE else v.shortest(len(spec.shape)) for v, spec in pairs]
        if self.in_place is not None:
            _check_in_place(self.in_place, self.op, self.inputs, self.outputs[0])
            views[len(self.inputs)] = views[self.in_place]
        for index in (index for index, view in enumerate(views) if 0 in view.steps):
            written = index >= len(self.inputs) or index in self.modifiable
            require(not written, "a tensor that is written cannot have a memory_step of 0")
        within = (*self.within, *[None] * len(self.inputs))[: len(self.inputs)]
        return attrs.evolve(self, within=within * any(within), **view_fields(views))

    def varied(
        self, shapes: Sequence[Shape] | None = None, out: TensorSpec | None = None, **changes: Any
    ) -> "Case":
        """With other input shapes, another first output or other attributes.

        The outputs' shapes follow, and any `data` is dropped. Raises `InvalidConfiguration`.
        """
        case, out = attrs.evolve(self, data=(), **changes), out or self.outputs[0]
        inputs = (
            case.inputs if shapes is None else tuple(map(TensorSpec.resized, case.inputs, shapes))
        )
        shape = case.op.default_outputs(*inputs)[0].shape
        require((out.channel_axis or 0) < max(len(shape), 1), "no such axis", shape=shape)
        outputs = case.op.infer(inputs, out.resized(shape) if case.op.requantizes else None)
        return attrs.evolve(case, inputs=inputs, outputs=outputs).checked()


def view_fields(views: Sequence[View]) -> dict[str, Any]:
    """The attributes that give a case these views."""
    views = views if any(view != DENSE for view in views) else ()
    return {
        "memory_pad": tuple(view.pad for view in views),
        "memory_order": tuple(view.order for view in views),
        "memory_step": tuple(view.steps for view in views),
    }


def field_name(op: Op | type[Op], field: str) -> str:
    return f"in_{field}" if field in op.parameters() else field


def field_names(op: type[Op]) -> list[str]:
    return [*op.parameters(), *(field_name(op, field) for field in FIELDS)]


def fields_of(case_id: str) -> dict[str, str]:
    """The fields that an id spells out, as text."""
    try:
        op, *words = shlex.split(case_id)
        return {"op": op} | dict(word.split("=", 1) for word in words)
    except ValueError:
        example = "elementwise shape=2x3+3 dtype=F32 kind=add"
        raise UsageError(f"{case_id!r} is not a case id such as '{example}'") from None


def _quoted(text: str) -> str:
    return shlex.quote(text) if any(c.isspace() or c in "'\"\\" for c in text) else text


def _joined(texts: Sequence[str]) -> str:
    return str(texts[0]) if len(set(texts)) == 1 else "+".join(texts)


def _quantization_fields(prefix: str, specs: Sequence[TensorSpec]) -> dict[str, str]:
    if not any(spec.dtype.is_quantized for spec in specs):
        return {}

    def written(value: Any) -> str:
        return notation.format_numbers(value) if np.ndim(value) else notation.format_number(value)

    fields = {
        f"{prefix}scale": _joined([written(np.float32(spec.scale)) for spec in specs]),
        f"{prefix}zero_point": _joined([written(spec.zero_point) for spec in specs]),
    }
    if any(spec.channel_axis is not None for spec in specs):
        axes = [notation.format_value(spec.channel_axis) for spec in specs]
        fields[f"{prefix}channel_axis"] = _joined(axes)
    return fields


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


def _each(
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


def _read_pad(entry: Any) -> Pad:
    return as_pad(notation.parse_value(entry))


def _format_axes(numbers: Shape) -> str:
    return notation.format_shape(numbers) if numbers else "none"


def _of_axes(
    fields: Mapping[str, Any], name: str, specs: Sequence[TensorSpec], read: Callable[[Any], Shape]
) -> tuple[Shape, ...]:
    """An entry for all tensors may have more axes than some of them, such as a bias."""
    entries = _each(fields, name, len(specs), read, ())
    ranks = [len(spec.shape) for spec in specs]
    for entry, rank in zip(entries, ranks, strict=True):
        most = max(ranks) if len(set(entries)) == 1 else rank
        rule = f"{name} has more axes than its tensor"
        require(len(entry) <= most, rule, found=_format_axes(entry), axes=most)
    return tuple(entries)


def _read_steps(entry: Any) -> Shape:
    value = notation.parse_value(entry)
    numbers = () if value is None else value if isinstance(value, tuple | list) else (value,)
    return tuple(integer("each entry", number) for number in numbers)


def _read_order(entry: Any) -> Shape:
    order = _read_steps(entry)
    rule = "this names each of the last axes once, counted from 0, as in 1x0 or 0x2x3x1"
    require(sorted(order) == list(range(len(order))), rule, found=_format_axes(order))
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


def _read_within(entry: Any) -> Within:
    is_list = isinstance(entry, str) and entry.startswith("[")
    ends = notation.parse_numbers(entry) if is_list else notation.parse_value(entry)
    return None if ends is None else as_interval(ends)


def _read_op(fields: Mapping[str, Any]) -> Op:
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


def _read_inputs(fields: Mapping[str, Any], op: Op) -> tuple[TensorSpec, ...]:
    with _blaming("shape"):
        shapes = [notation.parse_shape(s) for s in notation.split_tensors(_needed(fields, "shape"))]
    count = len(shapes)
    dtypes = _each(fields, "dtype", count, as_dtype, DType.F32)
    if len(set(dtypes)) == 1:
        dtypes = list(op.input_types(dtypes[0], count))
    scales = _each(fields, field_name(op, "scale"), count, _read_numbers)
    zeros = _each(fields, "zero_point", count, _read_numbers)
    axes = _each(fields, "channel_axis", count, _read_axis)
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


def _read_output(fields: Mapping[str, Any], op: Op, inputs: Sequence[TensorSpec]) -> TensorInfo:
    (dtype,) = _each(fields, "out_dtype", 1, as_dtype)
    main = inputs[min(op.main_input(), len(inputs) - 1)]
    if not (dtype or main.dtype).is_quantized:
        return TensorInfo(dtype=dtype)
    (scale,) = _each(fields, "out_scale", 1, _read_numbers)
    (zero,) = _each(fields, "out_zero_point", 1, _read_numbers)
    (axis,) = _each(fields, "out_channel_axis", 1, _read_axis)
    if scale is None and not main.dtype.is_quantized:
        scale, chosen_zero = _chosen_quantization(dtype, 0)
        zero = chosen_zero if zero is None else zero
    elif scale is None:
        scale = op.usual_scale(*inputs)
    return TensorInfo(None, dtype, scale, zero, axis)


def _read_in_place(given: Any) -> int | None:
    value = notation.parse_value(given)
    if value is None or value is False:
        return None
    with _blaming("in_place"):
        return 0 if value is True else integer("in_place", value, least=0)


def _check_in_place(index: int, op: Op, inputs: Sequence[TensorSpec], output: TensorSpec) -> None:
    require(index < len(inputs), "in_place must be the index of an input", in_place=index)
    require(op.may_overwrite(index), f"{op.name} cannot work in place", in_place=index)
    require(
        (inputs[index].shape, inputs[index].dtype) == (output.shape, output.dtype),
        "in place needs an input with the output's shape and type, not one that is broadcast",
        input=inputs[index].shape,
        output=output.shape,
    )
