"""An op's operands and their named axes.

Whatever changes a case's sizes does so by these names, so that related axes stay related.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Literal, Protocol, TypeAlias

import attrs

from kernelproof.dtypes import DType, as_dtype
from kernelproof.errors import InvalidConfiguration, UsageError, require, unknown
from kernelproof.parameters import integer
from kernelproof.tensors import Shape

LEADING = "..."
Names: TypeAlias = tuple[str, ...]
_AXIS = re.compile(r"\.\.\.|\d+|[A-Za-z_]\w*[?*]?")


def leading_axis(level: int) -> str:
    """The name of an axis that "..." stands for. Level 1 is the innermost of them."""
    return f"{LEADING}{level}"


@attrs.frozen
class Multiple:
    """In `sizes`: any extent that is a multiple of `factor`."""

    factor: int

    def __attrs_post_init__(self) -> None:
        integer("the factor of a multiple", self.factor, least=1)

    def __contains__(self, extent: int) -> bool:
        return extent % self.factor == 0


Extents: TypeAlias = Multiple | range | tuple[int, ...]


def as_extents(axis: str, given: Any) -> Extents:
    if isinstance(given, Multiple) or (isinstance(given, range) and given.step > 0 and given):
        return given
    listed = given if isinstance(given, list | tuple | set | range) else [given]
    require(listed, f"`sizes` lists no extent for {axis}")
    return tuple(sorted(integer(f"the size of {axis}", extent, least=0) for extent in listed))


def describe_extents(extents: Extents) -> str:
    if isinstance(extents, Multiple):
        return f"a multiple of {extents.factor}"
    if isinstance(extents, range):
        steps = f" in steps of {extents.step}" * (extents.step > 1)
        return f"{extents[0]} to {extents[-1]}{steps}"
    return " or ".join(map(str, extents))


def as_interval(given: Any) -> tuple[float, float]:
    numbers = isinstance(given, tuple | list) and all(isinstance(n, int | float) for n in given)
    require(numbers and len(given) == 2 and given[0] <= given[1], "within is (low, high)", it=given)
    return given[0], given[1]


def _as_domain(given: Any) -> tuple[float, float | str]:
    if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], str):
        return as_interval((given[0], given[0]))[0], given[1]
    return as_interval(given)


@attrs.frozen
class Operand:
    """One tensor of an op.

    Args:
        axes: names, in numpy order. A number is a fixed extent, and "..." any leading axes. `n?`
            may be missing, and then counts as 1. Each tensor of a "*name" has an `n*` of its own.
        dtype: its type, if that is not the case's.
        below: makes it an index into the axis of this name.
        also: other values that an index may hold, such as -100 for "ignore".
        within: the least and the greatest value for which the op is defined. The greatest may be
            the name of an axis, as for a length: (1, "t").
        may_modify: a kernel may overwrite it. With "backward", a function may do so only when it
            is asked for gradients.
        optional: a case may leave it out, with all that follow it.
        broadcast: the axes on which it may have extent 1, or that it may lack, to be repeated.
        blocks: the axis along which the blocks run, if it may have a block type such as Q4_0.
    """

    axes: str
    dtype: DType | None = attrs.field(default=None, converter=attrs.converters.optional(as_dtype))
    below: str | None = None
    also: tuple[int, ...] = attrs.field(default=(), converter=tuple)
    within: tuple[float, float | str] | None = attrs.field(
        default=None, converter=attrs.converters.optional(_as_domain)
    )
    may_modify: bool | Literal["backward"] = False
    optional: bool = attrs.field(default=False, kw_only=True)
    broadcast: str = attrs.field(default="", kw_only=True)
    blocks: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        words = self.axes.split() if isinstance(self.axes, str) else [""]
        if not all(map(_AXIS.fullmatch, words)) or LEADING in words[1:]:
            example = '"rows n", "n 3" or "... n"'
            raise UsageError(f"axes are written as {example}, not {self.axes!r}")
        if self.below and not (self.dtype and self.dtype.is_integer):
            raise UsageError(f'an index below {self.below} needs an integer type: dtype="S64"')
        if self.may_modify not in (True, False, "backward"):
            raise UsageError(f'may_modify is True, False or "backward", not {self.may_modify!r}')

    @property
    def bounding_axis(self) -> str | None:
        """The axis whose extent limits its values, if it is an index or a length."""
        greatest = self.within[1] if self.within else None
        return self.below or (greatest if isinstance(greatest, str) else None)

    def domain(self, sizes: Mapping[str, int]) -> tuple[float, float] | None:
        """`within` in numbers, given the extents of the axes."""
        if self.within is None:
            return None
        least, greatest = self.within
        return least, sizes[greatest] if isinstance(greatest, str) else greatest

    @cached_property
    def named(self) -> list[str]:
        """Its axes after any "...", as they are written."""
        return [word for word in self.axes.split() if word != LEADING]

    @property
    def has_leading_axes(self) -> bool:
        return LEADING in self.axes

    def repeats_along(self, axis: str) -> bool:
        return (LEADING if axis.startswith(LEADING) else axis) in self.broadcast.split()


class _Parameters(Protocol):
    def arguments(self) -> dict[str, Any]: ...
    def axis_order(self, axes: Names) -> Names: ...


@attrs.frozen(eq=False)
class Signature:
    inputs: Mapping[str, Operand]
    computed: Mapping[str, Callable[..., int]] = attrs.field(factory=dict)
    """The axes whose extents follow from others, each by a function of those and of parameters."""

    @staticmethod
    def read(inputs: Mapping[str, Any], computed: Mapping[str, Any]) -> "Signature":
        signature = Signature(as_operands(inputs), computed)
        if not inputs or any(name.startswith("*") for name in list(inputs)[:-1]):
            raise UsageError('an op needs inputs, of which only the last may be a "*name"')
        for operand in signature.inputs.values():
            named = {operand.bounding_axis, operand.blocks, *operand.broadcast.split()}
            for axis in named - {None, LEADING}:
                if axis not in signature.axes:
                    raise UsageError(unknown("axis", axis, signature.axes))
        return signature

    @cached_property
    def axes(self) -> list[str]:
        """The names that `sizes` may use."""
        words = (w.rstrip("?*") for operand in self.inputs.values() for w in operand.named)
        return list(dict.fromkeys([*(w for w in words if not w.isdigit()), *self.computed]))

    @property
    def arity(self) -> tuple[int, int | None]:
        needed = sum(not operand.optional for operand in self.inputs.values())
        return needed, None if list(self.inputs)[-1].startswith("*") else len(self.inputs)

    @cached_property
    def _operands(self) -> list[tuple[str, Operand]]:
        return [(name.lstrip("*"), operand) for name, operand in self.inputs.items()]

    @property
    def has_block_weights(self) -> bool:
        """Whether a kernel chooses the block types of the second input, as it does for a matmul."""
        second = list(self.inputs.values())[1:2]
        return any(operand.blocks and not operand.dtype for operand in second)

    def name(self, index: int) -> str:
        return self._operands[min(index, len(self.inputs) - 1)][0]

    def operand(self, index: int) -> Operand:
        return self._operands[min(index, len(self.inputs) - 1)][1]

    def names(self, op: _Parameters, index: int, rank: int) -> Names:
        """The axes of one input that has this rank."""
        operand = self.operand(index)
        names = _names(operand, rank, index - len(self.inputs) + 1)
        if len(names) != rank:
            count = f"{'at least ' * operand.has_leading_axes}{len(names)}"
            rule = f"{self.name(index)} must have {count} {'axis' if len(names) == 1 else 'axes'}"
            raise InvalidConfiguration(f"{rule}: {operand.axes} (rank={rank})")
        return op.axis_order(names)

    def block_axis(self, op: _Parameters, index: int, rank: int) -> int:
        """Where the blocks of an input run, counted from the end, if it has a block type."""
        axis, names = self.operand(index).blocks, self.names(op, index, rank)
        require(axis, f"{self.name(index)} cannot have a block type")
        require(axis in names, f"the blocks of {self.name(index)} run along {axis}, which it lacks")
        return names.index(str(axis)) - rank

    def bind(self, op: _Parameters, shapes: Sequence[Shape]) -> "Axes":
        """Give each axis its extent, or raise `InvalidConfiguration`."""
        names = tuple(self.names(op, index, len(shape)) for index, shape in enumerate(shapes))
        sizes: dict[str, int] = {}
        for axes, shape in zip(names, shapes, strict=True):
            sizes |= {a: n for a, n in zip(axes, shape, strict=True) if sizes.get(a, 1) == 1}
        sizes = self.completed(op, sizes)
        repeated = set()
        for index, (axes, shape) in enumerate(zip(names, shapes, strict=True)):
            operand = self.operand(index)
            absent = [
                (axis, None) for axis in sizes if axis not in axes and _may_have(operand, axis)
            ]
            for axis, extent in (*zip(axes, shape, strict=True), *absent):
                if extent == sizes[axis]:
                    continue
                if extent in (1, None) and operand.repeats_along(axis):
                    repeated.add((index, axis))
                elif extent is not None or sizes[axis] != 1 or axis.startswith(LEADING):
                    raise self._disagreement(index, axis, sizes[axis], shapes)
            if operand.below and not sizes[operand.below] and all(shape):
                raise InvalidConfiguration(f"{self.name(index)} indexes an empty axis")
            if (domain := operand.domain(sizes)) and domain[0] > domain[1]:
                raise InvalidConfiguration(f"{self.name(index)} has no legal value in {domain}")
        return Axes(self, names, sizes, frozenset(repeated))

    def completed(self, op: _Parameters, sizes: Mapping[str, int]) -> dict[str, int]:
        """With the extents that numbers, parameters of an axis's name and `computed` fix."""
        arguments = op.arguments()
        fixed = {a: int(a) if a.isdigit() else arguments.get(a, n) for a, n in sizes.items()}
        for axis, function in self.computed.items():
            known = arguments | fixed | {"op": op}
            fixed[axis] = function(*(known[name] for name in parameter_names(function)))
        return fixed

    def _disagreement(
        self, index: int, axis: str, extent: int, shapes: Sequence[Shape]
    ) -> InvalidConfiguration:
        name, operand = self.name(index), self.operand(index)
        label = "a leading axis" if axis.startswith(LEADING) else axis
        rule = f"the shapes disagree in {label}: {name} is ({operand.axes})"
        if operand.repeats_along(axis):
            rule = "the shapes do not broadcast"
        return InvalidConfiguration(
            f"{rule} (expected={extent}, shapes={', '.join(map(str, shapes))})"
        )


@attrs.frozen(eq=False)
class Axes:
    """A signature bound to the inputs of one case."""

    signature: Signature
    names: tuple[Names, ...]
    """For each input, its axes."""
    sizes: Mapping[str, int]
    repeated: frozenset[tuple[int, str]] = frozenset()
    """The inputs that are broadcast, each with an axis along which it is."""

    @property
    def free(self) -> list[str]:
        """The axes whose extents can be chosen."""
        return [a for a in self.sizes if not a.isdigit() and a not in self.signature.computed]

    def shapes(self, op: _Parameters, changes: Mapping[str, int]) -> list[Shape]:
        """The inputs' shapes when some axes have other extents."""
        sizes = self.signature.completed(op, {**self.sizes, **changes})
        return [
            tuple(1 if (index, axis) in self.repeated else sizes[axis] for axis in axes)
            for index, axes in enumerate(self.names)
        ]

    def output_shape(self, op: _Parameters, operand: Operand) -> Shape:
        leading = sum(axis.startswith(LEADING) for axis in self.sizes) * operand.has_leading_axes
        present = [w.rstrip("?") for w in operand.named if w[-1] != "?" or w[:-1] in self.sizes]
        names = op.axis_order((*map(leading_axis, range(leading, 0, -1)), *present))
        known = op.arguments() | dict(self.sizes)
        for axis in names:
            if not axis.isdigit() and axis not in known:
                raise UsageError(unknown("axis of an output", axis, self.signature.axes))
        return tuple(int(axis) if axis.isdigit() else known[axis] for axis in names)


def as_operands(given: Mapping[str, Any]) -> dict[str, Operand]:
    return {name: o if isinstance(o, Operand) else Operand(o) for name, o in given.items()}


def last_moved_to(axis: int, axes: Names) -> Names:
    """The `axis_order` of an op whose parameter `axis` places the axis that is written last."""
    require(-len(axes) <= axis < len(axes), "no such axis", axis=axis, rank=len(axes))
    return *axes[: axis % len(axes)], axes[-1], *axes[axis % len(axes) : -1]


def written_name(axis: str) -> str:
    """The name in the signature: n for n#0, which is the `n*` of the first of several tensors."""
    return axis.partition("#")[0]


@cache
def parameter_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


@cache
def _names(operand: Operand, rank: int, number: int) -> Names:
    words = list(operand.named)
    for word in operand.named:
        if word.endswith("?") and len(words) > rank:
            words.remove(word)
    leading = range((rank - len(words)) * operand.has_leading_axes, 0, -1)
    return *map(leading_axis, leading), *(w.rstrip("?").replace("*", f"#{number}") for w in words)


def _may_have(operand: Operand, axis: str) -> bool:
    return operand.has_leading_axes if axis.startswith(LEADING) else f"{axis}?" in operand.named
