"""A case: an op, its tensors, where their values come from and how they lie in memory.

A case's id spells out its dataset fields, so the id alone is enough to rebuild it.
"""

import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import attrs
import numpy as np

from kernelproof import notation
from kernelproof.block_axes import with_block_axis
from kernelproof.dtypes import DType
from kernelproof.errors import UsageError, require
from kernelproof.fields import (
    FieldError,
    Within,
    field_name,
    format_axes,
    read_each,
    read_in_place,
    read_inputs,
    read_of_axes,
    read_op,
    read_order,
    read_output,
    read_pad,
    read_steps,
    read_within,
)
from kernelproof.op import Op, signature_of
from kernelproof.parameters import NO_PAD, Pad
from kernelproof.signature import Axes
from kernelproof.strides import DENSE, VIEWS, View
from kernelproof.tensors import Shape, TensorSpec

DEFAULT_VALUES = "uniform"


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
    def gap_bytes(self) -> int:
        """The memory that the views add to all tensors, which `size` does not show."""
        pairs = enumerate(zip(self.views, self.tensors, strict=True))
        return sum(v.gap_bytes(s) for i, (v, s) in pairs if v != DENSE and i != self.in_place)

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
        if self.outputs[0].dtype != self.inputs[0].dtype or self.outputs[0].dtype.is_extra:
            fields["out_dtype"] = self.outputs[0].dtype.value
        if self.op.requantizes:
            fields |= _quantization_fields("out_", self.outputs[:1])
        if any(map(any, self.memory_pad)):
            fields["memory_pad"] = _joined([notation.format_value(v.pad) for v in self.views])
        if any(self.memory_order):
            fields["memory_order"] = _joined([format_axes(view.order) for view in self.views])
        if any(self.memory_step):
            fields["memory_step"] = _joined([format_axes(view.steps) for view in self.views])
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
        op = read_op(fields)
        inputs = read_inputs(fields, op)
        outputs = op.infer(inputs, read_output(fields, op, inputs))
        data = notation.split_data(fields["data"]) if fields.get("data") else []
        if data and len(data) != len(inputs):
            raise FieldError("data", f"{len(data)} entries for {len(inputs)} inputs")
        return Case(
            op,
            inputs,
            outputs,
            values=str(fields.get("values") or DEFAULT_VALUES).strip().lower(),
            data=tuple(data),
            memory_pad=tuple(
                read_each(fields, "memory_pad", len(inputs + outputs), read_pad, NO_PAD)
            ),
            memory_order=read_of_axes(fields, "memory_order", inputs + outputs, read_order),
            memory_step=read_of_axes(fields, "memory_step", inputs + outputs, read_steps),
            in_place=read_in_place(fields.get("in_place")),
            name=str(fields.get("name") or ""),
            within=tuple(read_each(fields, field_name(op, "within"), len(inputs), read_within)),
        ).checked()

    def checked(self) -> "Case":
        """With its memory checked, and in the one form that its id gives back."""
        inputs = tuple(with_block_axis(self.op, *each) for each in enumerate(self.inputs))
        views = list(map(_plainest_form, self.views, self.tensors))
        if self.in_place is not None:
            _check_in_place(self.in_place, self.op, self.inputs, self.outputs[0])
            views[len(self.inputs)] = views[self.in_place]
        for index in (index for index, view in enumerate(views) if 0 in view.steps):
            written = index >= len(self.inputs) or index in self.modifiable
            require(not written, "a tensor that is written cannot have a memory_step of 0")
        within = (*self.within, *[None] * len(self.inputs))[: len(self.inputs)]
        return attrs.evolve(self, inputs=inputs, within=within * any(within), **view_fields(views))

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


def _plainest_form(view: View, spec: TensorSpec) -> View:
    if view is DENSE:
        return view
    rank = len(spec.shape)
    return (view.with_whole_rows(rank) if spec.dtype.is_block else view).shortest(rank)


def view_fields(views: Sequence[View]) -> dict[str, Any]:
    """The attributes that give a case these views."""
    views = views if any(view != DENSE for view in views) else ()
    return {
        "memory_pad": tuple(view.pad for view in views),
        "memory_order": tuple(view.order for view in views),
        "memory_step": tuple(view.steps for view in views),
    }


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
    if all(spec.dtype.is_float for spec in specs if spec.dtype.is_quantized):  # FP8 has none
        del fields[f"{prefix}zero_point"]
    if any(spec.channel_axis is not None for spec in specs):
        axes = [notation.format_value(spec.channel_axis) for spec in specs]
        fields[f"{prefix}channel_axis"] = _joined(axes)
    return fields


def _check_in_place(index: int, op: Op, inputs: Sequence[TensorSpec], output: TensorSpec) -> None:
    require(index < len(inputs), "in_place must be the index of an input", in_place=index)
    require(op.may_overwrite(index), f"{op.name} cannot work in place", in_place=index)
    require(
        (inputs[index].shape, inputs[index].dtype) == (output.shape, output.dtype),
        "in place needs an input with the output's shape and type, not one that is broadcast",
        input=inputs[index].shape,
        output=output.shape,
    )
