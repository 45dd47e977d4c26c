"""Which cases a kernel takes."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import attrs

from kernelproof.case import Case
from kernelproof.dtypes import DType
from kernelproof.errors import UsageError, unknown
from kernelproof.notation import format_value, parse_value
from kernelproof.op import Op
from kernelproof.ops.conv2d import Conv2d
from kernelproof.ops.parameters import Pad, Pair, flag, integer
from kernelproof.ops.second_types import second_types
from kernelproof.tensors import TensorSpec


class _Any(Enum):
    ANY = "ANY"


ANY = _Any.ANY
"""In `when`: every value of a parameter that is otherwise off, such as `activation`."""

_OPT_IN = ("indices", "only", "activation")  # these keep their default unless `when` names them
_SWITCHES = ("square", "symmetric_pad", "same_quantization")
_SHAPE_RULES = ("inputs", "rank", "batch", "multiple_of")


@attrs.frozen(kw_only=True)
class Constraints:
    """A kernel's domain. `fixtures` generates cases to fit it; `objection` has the last word."""

    op: type[Op]
    dtypes: tuple[DType, ...] = ()
    """The types that the kernel takes; none stands for all."""
    pinned: Mapping[str, tuple[Any, ...]] = attrs.field(factory=dict)
    inputs: tuple[int, ...] = ()
    rank: tuple[int, ...] = ()
    batch: tuple[int, ...] = ()
    multiple_of: Mapping[int, int] = attrs.field(factory=dict)
    square: bool = False
    symmetric_pad: bool = False
    same_quantization: bool = False
    where: Callable[..., object] | None = None
    broadcast: bool = True
    strided: bool = True
    in_place: bool = True
    empty: bool = True
    tile: int | None = None

    def objection(self, case: Case) -> str | None:
        """Why the kernel does not take this case, or None if it does."""
        if type(case.op).name != self.op.name:
            return f"takes {self.op.name}, not {case.op.name}"
        return (
            self._objection_to_types(case)
            or self._objection_to_parameters(case)
            or self._objection_to_shapes(case)
            or self._objection_to_memory(case)
            or self._objection_of_where(case)
        )

    def _objection_to_types(self, case: Case) -> str | None:
        if self.dtypes and case.dtype not in self.dtypes:
            return f"does not take {case.dtype}"
        if self.same_quantization:
            quantizations = {s.quantization for s in case.tensors if s.dtype.is_quantized}
            if len(quantizations) > 1:
                return "needs the same quantization on every tensor"
        return self._objection_to_second_type(case) if self.dtypes else None

    def _objection_to_second_type(self, case: Case) -> str | None:
        if not (taken := second_types(self.op, case.dtype, self.dtypes)):
            return None
        first, second, *others = case.tensors
        per_channel = first.channel_axis is not None or second.channel_axis is not None
        if second.dtype in taken and (not per_channel or DType.QSYMM8_PER_CHANNEL in self.dtypes):
            return None
        plain = TensorSpec(first.shape, first.dtype), TensorSpec(second.shape, taken[0]), *others
        if self._objection_of_where(attrs.evolve(case, inputs=plain[:-1], outputs=plain[-1:])):
            return None  # `where` asks for something else, and has the say
        missing = DType.QSYMM8_PER_CHANNEL if second.dtype in taken else second.dtype
        return f"does not take {missing} beside {case.dtype}; list it in `dtypes` if it does"

    def _objection_to_parameters(self, case: Case) -> str | None:
        for name in self.op.parameters():
            value = getattr(case.op, name)
            if name in self.pinned:
                if value not in self.pinned[name]:
                    return f"does not take {name}={format_value(value)}"
            elif self.regular(value) != value:
                return f"needs a square or symmetric {name}, not {format_value(value)}"
        return None

    def _objection_to_shapes(self, case: Case) -> str | None:
        if self.inputs and len(case.inputs) not in self.inputs:
            return f"does not take {len(case.inputs)} inputs"
        if not self.broadcast and case.op.broadcasts(*case.inputs):
            return "does not broadcast"
        if self.square and isinstance(case.op, Conv2d):
            window = case.op.window(case.inputs[1].shape)
            if window.height != window.width:
                return f"needs a square window, not {format_value(window)}"
        for shape in case.op.leading_shapes(*case.inputs):
            if self.rank and len(shape) not in self.rank:
                return f"does not take rank {len(shape)}"
            if self.batch and (not shape or shape[0] not in self.batch):
                return f"needs a batch of {' or '.join(map(str, self.batch))}"
            for axis, factor in self.multiple_of.items():
                if not -len(shape) <= axis < len(shape) or shape[axis] % factor:
                    return f"needs axis {axis} to be a multiple of {factor}"
        return None

    def _objection_to_memory(self, case: Case) -> str | None:
        if case.memory_pad and not self.strided:
            return "does not take strided tensors"
        if case.in_place is not None and not self.in_place:
            return "does not work in place"
        if not self.empty and any(spec.size == 0 for spec in case.tensors):
            return "does not take empty tensors"
        return None

    def _objection_of_where(self, case: Case) -> str | None:
        if self.where is None:
            return None
        try:
            return None if self.where(case.op, *case.tensors) else "its `where` declines the case"
        except Exception as error:  # the user's own code
            raise UsageError(
                f"`where` raised {error!r} on '{case.id}'; it is called with the op, "
                f"then {len(case.inputs)} input(s), then {len(case.outputs)} output(s)"
            ) from error

    def regular(self, value: Any) -> Any:
        """A parameter's value made as square and as symmetric as the kernel needs."""
        if isinstance(value, Pair) and self.square:
            return Pair(value.width, value.width)
        if isinstance(value, Pad):
            if self.symmetric_pad:
                value = Pad(value.top, value.top, value.left, value.left)
            if self.square:
                value = Pad(value.left, value.right, value.left, value.right)
        return value


def read_when(op: type[Op], when: Mapping[str, Any]) -> dict[str, Any]:
    """A kernel's `when` as the fields of `Constraints`."""
    parameters = op.parameters()
    defaults = {name: op.default(name) for name in _OPT_IN if name in parameters}
    pinned = {name: (value,) for name, value in defaults.items() if value is not attrs.NOTHING}
    fields: dict[str, Any] = {"pinned": pinned}
    for name, value in when.items():
        if name in parameters and value is ANY:
            pinned.pop(name, None)
        elif name in parameters:
            values = _alternatives(name, value)
            pinned[name] = tuple(op.normalised(name, parse_value(v)) for v in values)
        elif name in _SWITCHES:
            fields[name] = flag(name, value)
        elif name == "multiple_of":
            if not isinstance(value, Mapping):
                raise UsageError(f"multiple_of is {{axis: factor}}, not {value!r}")
            fields[name] = {integer("axis", a): integer(name, n, 1) for a, n in value.items()}
        elif name in _SHAPE_RULES:
            values = value if isinstance(value, tuple) else _alternatives(name, value)
            fields[name] = tuple(integer(name, v, least=0) for v in values)
        else:
            known = (*parameters, *_SWITCHES, *_SHAPE_RULES)
            raise UsageError(unknown(f"{op.name} parameter in `when`", name, known))
    return fields


def _alternatives(name: str, value: Any) -> Sequence[Any]:
    values = list(value) if isinstance(value, list | range | set) else [value]
    if not values:
        raise UsageError(f"`when` lists no value for {name}")
    return sorted(values, key=str) if isinstance(value, set) else values
