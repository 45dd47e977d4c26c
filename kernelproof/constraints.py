"""Which cases a kernel takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import attrs
import numpy as np

from kernelproof import blocks
from kernelproof.case import Case
from kernelproof.dtypes import DType
from kernelproof.errors import UsageError, unknown
from kernelproof.fields import Within
from kernelproof.notation import format_value, is_list, parse_numbers
from kernelproof.op import Op, signature_of
from kernelproof.parameters import Pad, Pair, choice, flag
from kernelproof.signature import Extents, as_extents, as_interval, describe_extents, written_name
from kernelproof.strides import VIEWS
from kernelproof.tensors import TensorSpec, as_stored


class _Any(Enum):
    ANY = "ANY"


ANY = _Any.ANY
"""In `when`: every value of a parameter that is otherwise off, such as `activation`."""

KEEPING_WINDOWS = ("pooling", "im2col")
"""The ops whose `ceil_mode` may be "all"."""


def _as_views(strided: Any) -> tuple[str, ...]:
    if not isinstance(strided, str | list | tuple):
        return ("padded",) * flag("strided", strided)
    listed = VIEWS if strided == "any" else [strided] if isinstance(strided, str) else strided
    named = {choice("view in `strided`", view, VIEWS) for view in listed}
    return tuple(view for view in VIEWS if view in named)


@attrs.frozen(kw_only=True)
class Constraints:
    """A kernel's domain. `fixtures` generates cases to fit it; `refusal` has the last word."""

    op: type[Op]
    dtypes: tuple[DType, ...] = ()
    """The types that the kernel takes; none stands for all."""
    weights: tuple[DType, ...] = attrs.field()
    """The block types of the second input. It then has one beside any float or block type."""
    out_dtypes: tuple[DType, ...] = ()
    """Of the op's `output_types`, those that the kernel writes; none stands for the default."""
    per_channel: tuple[int, ...] = ()
    """Which of the first two tensors may have a scale for each channel, whatever their type."""
    pinned: Mapping[str, tuple[Any, ...]] = attrs.field(factory=dict)
    inputs: tuple[int, ...] = ()
    rank: tuple[int, ...] = ()
    batch: tuple[int, ...] = ()
    multiple_of: Mapping[int, int] = attrs.field(factory=dict)
    sizes: Mapping[str, Extents] = attrs.field(factory=dict)
    within: Mapping[str, tuple[float, float]] = attrs.field(factory=dict)
    square: bool = False
    symmetric_pad: bool = False
    same_quantization: bool = False
    where: Callable[..., object] | None = None
    broadcast: bool = True
    strided: tuple[str, ...] = attrs.field(default=VIEWS, converter=_as_views)
    """The views that the kernel takes besides dense tensors."""
    in_place: bool = True
    empty: bool = True
    tile: int | None = None
    ceil_windows: str = "inside"

    @weights.default
    def _listed_block_types(self) -> tuple[DType, ...]:
        signature = signature_of(self.op)
        takes = signature and signature.has_block_weights
        return tuple(dtype for dtype in self.dtypes if takes and dtype.is_block)

    def refusal(self, case: Case) -> str | None:
        """Why the kernel does not take this case, or None if it does."""
        if type(case.op).name != self.op.name:
            return f"takes {self.op.name}, not {case.op.name}"
        return (
            self._refusal_of_types(case)
            or self._refusal_of_parameters(case)
            or self._refusal_of_windows(case)
            or self._refusal_of_shapes(case)
            or self._refusal_of_memory(case)
            or self._refusal_of_values(case)
            or self._refusal_of_where(case)
        )

    def _refusal_of_types(self, case: Case) -> str | None:
        if self.dtypes and case.dtype not in self.dtypes:
            return f"does not take {case.dtype}"
        if self.same_quantization:
            quantizations = {s.quantization for s in case.tensors if s.dtype.is_quantized}
            if len(quantizations) > 1:
                return "needs the same quantization on every tensor"
        if not self.dtypes:
            return None
        return (
            self.refusal_of_weights(case)
            or self._refusal_of_output(case)
            or self._refusal_of_second_type(case)
        )

    def weights_for(self, first: DType) -> tuple[DType, ...]:
        """The block types that the second input has beside a first of this type, if it has any."""
        return self.weights if first.is_block or (first.is_float and not first.is_quantized) else ()

    def refusal_of_weights(self, case: Case) -> str | None:
        if not (self.dtypes and case.axes and case.axes.signature.has_block_weights):
            return None
        taken, given = self.weights_for(case.dtype), case.tensors[1].dtype
        if given in taken or not (taken or given.is_block):
            return None
        remedy = "; list that type in `weights` if it does" * given.is_block
        return f"does not take {given} weights{remedy}"

    def output_types(self, first: DType) -> Sequence[DType]:
        """The types that the kernel writes, where the op has a choice."""
        offered = self.op.output_types(first)
        return [dtype for dtype in offered if dtype in self.out_dtypes] or offered[:1]

    def _refusal_of_output(self, case: Case) -> str | None:
        written, output = self.output_types(case.dtype), case.outputs[0].dtype
        if written and output not in written:
            return f"does not write {output} from {case.dtype}; list it in `out_dtypes` if it does"
        if written and case.inputs[0].channel_axis is not None and 0 not in self.per_channel:
            return "does not take a scale for each row; declare `per_channel` if it does"
        return None

    def _refusal_of_second_type(self, case: Case) -> str | None:
        if not (taken := self.op.second_types(case.dtype, self.dtypes)):
            return None
        first, second, *others = case.tensors
        axes = enumerate((first.channel_axis, second.channel_axis))
        per_channel = any(axis is not None and i not in self.per_channel for i, axis in axes)
        if second.dtype in taken and (not per_channel or DType.QSYMM8_PER_CHANNEL in self.dtypes):
            return None
        plain = TensorSpec(first.shape, first.dtype), TensorSpec(second.shape, taken[0]), *others
        plainest = attrs.evolve(case, inputs=plain[:-1], outputs=plain[-1:])
        is_extra = first.dtype.is_extra or second.dtype.is_extra
        if not is_extra and self._refusal_of_where(plainest):
            return None  # `where` asks for something else, and has the say
        if second.dtype in taken and is_extra:
            return "does not take per-channel scales; declare `per_channel` if it does"
        if second.dtype in taken:
            return "does not take per-channel scales; QSYMM8_PER_CHANNEL in `dtypes` admits them"
        return f"does not take {second.dtype} beside {case.dtype}; list it in `dtypes` if it does"

    def _refusal_of_parameters(self, case: Case) -> str | None:
        for name in self.op.parameters():
            value = getattr(case.op, name)
            if name == "ceil_mode" and value == "all":
                value = True  # `ceil_windows` has the say
            if name in self.pinned:
                if value not in self.pinned[name]:
                    return f"does not take {name}={format_value(value)}"
            elif self.regular(value) != value:
                return f"needs a square or symmetric {name}, not {format_value(value)}"
        return None

    def _refusal_of_windows(self, case: Case) -> str | None:
        keeps_all = case.op.name in KEEPING_WINDOWS and case.op.arguments()["ceil_mode"] == "all"
        if keeps_all and self.ceil_windows != "all":
            return 'does not take ceil_mode=all; declare ceil_windows="all" if it does'
        if self._with_own_windows(case) is not case:
            return "keeps a window that this case drops"
        return None

    def _with_own_windows(self, case: Case) -> Case:
        """A case stays as it is unless the kernel's ceil mode gives it more windows."""
        if self.ceil_windows != "all" or case.op.arguments().get("ceil_mode") is not True:
            return case
        keeping = case.varied(op=case.op.replace(ceil_mode="all"))
        return case if keeping.outputs == case.outputs else attrs.evolve(keeping, data=case.data)

    def _refusal_of_shapes(self, case: Case) -> str | None:
        if self.inputs and len(case.inputs) not in self.inputs:
            return f"does not take {len(case.inputs)} inputs"
        if not self.broadcast and case.broadcasts:
            return "does not broadcast"
        sizes = case.axes.sizes if case.axes else {}
        if self.square and sizes.get("kh") != sizes.get("kw"):
            return "needs a square window"
        for name, allowed in self.sizes.items():
            extents = [n for axis, n in sizes.items() if written_name(axis) == name] or [1]
            if not all(extent in allowed for extent in extents):
                return f"needs {name} to be {describe_extents(allowed)}"
        for shape in case.op.leading_shapes(*case.inputs):
            if self.rank and len(shape) not in self.rank:
                return f"does not take rank {len(shape)}"
            if self.batch and (not shape or shape[0] not in self.batch):
                return f"needs a batch of {' or '.join(map(str, self.batch))}"
            for axis, factor in self.multiple_of.items():
                if not -len(shape) <= axis < len(shape) or shape[axis] % factor:
                    return f"needs axis {axis} to be a multiple of {factor}"
        return None

    def _refusal_of_memory(self, case: Case) -> str | None:
        if lacking := [kind for kind in case.view_kinds if kind not in self.strided]:
            return f"does not take {lacking[0] if self.strided else 'strided'} tensors"
        for view, spec, entry in zip(case.views, case.inputs, case.data, strict=False):
            numbers = parse_numbers(entry) if 0 in view.steps and is_list(entry) else ()
            shape = spec.stored_shape
            if len(numbers) == math.prod(shape) and not view.holds(np.reshape(numbers, shape)):
                return "the values of an expanded input do not repeat"
        if case.in_place is not None and not self.in_place:
            return "does not work in place"
        if not self.empty and any(spec.size == 0 for spec in case.tensors):
            return "does not take empty tensors"
        return None

    def _refusal_of_values(self, case: Case) -> str | None:
        for index, ends in enumerate(self._ranges(case)):
            values: Sequence[float] = case.inputs[index].dtype.limits
            if case.data and is_list(case.data[index]):
                values = _numbers_in(case.data[index], case.inputs[index])
            elif case.within and not case.data:
                values = case.within[index] or values
            if ends and not all(ends[0] <= value <= ends[1] for value in values):
                return f"needs the values of input {index} within [{ends[0]},{ends[1]}]"
        return None

    def narrowed(self, case: Case) -> Case:
        """The case with the kernel's windows, and generated values within what it takes."""
        if type(case.op) is self.op:
            case = self._with_own_windows(case)
        if type(case.op) is self.op and not case.data and self._refusal_of_values(case):
            own = case.within or [None] * len(case.inputs)
            pairs = zip(self._ranges(case), own, strict=True)
            case = attrs.evolve(case, within=tuple(asked or given for asked, given in pairs))
        return case.checked()

    def _ranges(self, case: Case) -> list[Within]:
        signature = signature_of(self.op)
        indices = range(len(case.inputs) if self.within else 0)
        return [self.within.get(signature.name(index)) for index in indices] if signature else []

    def _refusal_of_where(self, case: Case) -> str | None:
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


def _numbers_in(entry: str, spec: TensorSpec) -> Sequence[float]:
    """The stored values that a list spells out. Those of a block type are its codes."""
    numbers = parse_numbers(entry)
    if spec.dtype.is_block and len(numbers) == spec.nbytes:
        return list(blocks.split(as_stored(numbers, spec.dtype), spec.dtype)[0])
    return numbers


def read_sizes(op: type[Op], sizes: Any) -> dict[str, Extents]:
    signature = signature_of(op)
    known = signature.axes if signature else []
    return {a: as_extents(a, n) for a, n in _by_name(op, "sizes", "axis", sizes, known).items()}


def read_within(op: type[Op], within: Any) -> dict[str, tuple[float, float]]:
    return {name: as_interval(ends) for name, ends in by_input(op, "within", within).items()}


def by_input(op: type[Op], field: str, given: Any) -> dict[str, Any]:
    signature = signature_of(op)
    known = [name.lstrip("*") for name in signature.inputs] if signature else []
    return _by_name(op, field, "input", given, known)


def _by_name(op: type[Op], field: str, what: str, given: Any, known: list[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise UsageError(f"`{field}` is a dict by the name of an {what}, not {given!r}")
    for name in given or {}:
        if not signature_of(op):
            raise UsageError(f"`{field}` goes by names, so {op.__name__} needs `inputs = {{...}}`")
        if name not in known:
            raise UsageError(unknown(f"{op.name} {what} in `{field}`", name, known))
    return dict(given or {})
