"""How a kernel needs its tensors laid out: a border around inputs, or the output transposed."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import attrs

from kernelproof.case import Case
from kernelproof.constraints import by_input
from kernelproof.errors import UsageError
from kernelproof.op import Op, signature_of
from kernelproof.parameters import as_pad, choice, flag
from kernelproof.strides import View
from kernelproof.tensors import TensorSpec, as_stored

CONTENTS = ("any", "zero", "lowest", "edge")


@attrs.frozen
class Border:
    """The border of one input in one case."""

    widths: tuple[tuple[int, int], ...]
    """For each axis, the elements before and after the tensor."""
    holds: str | float
    """A stored value, "any" or "edge"."""


@attrs.frozen
class Layout:
    """`kernel` documents the fields."""

    border: Mapping[int | str, Any] = attrs.field(factory=dict)
    """By an input's name, or for the first input under 0."""
    border_holds: Any = "any"
    transposed_output: bool = False

    @classmethod
    def read(cls, op: type[Op], border: Any, holds: Any, transposed_output: Any) -> "Layout":
        widths: Mapping[Any, Any] = {} if border is None else {0: border}
        if isinstance(border, Mapping):
            widths = by_input(op, "border", border)
        if holds != "any" and not widths:
            raise UsageError("border_holds needs a `border`")
        return cls(
            {name: given if callable(given) else _width(given) for name, given in widths.items()},
            holds if callable(holds) else _contents(holds),
            flag("transposed_output", transposed_output),
        )

    def views(self, case: Case) -> tuple[View, ...]:
        views, first = list(case.views), len(case.inputs)
        if self.transposed_output and len(case.outputs[0].shape) > 1:
            views[first] = attrs.evolve(views[first], order=(1, 0))
        return tuple(views)

    def borders(self, case: Case) -> tuple[Border | None, ...]:
        """For each input; nothing if none has one."""
        signature, indices = signature_of(case.op), range(len(case.inputs) if self.border else 0)
        names = (signature.name(index) if signature else "" for index in indices)
        given = (self.border.get(name, self.border.get(i)) for i, name in enumerate(names))
        return tuple(width and self._border(case, i, width) for i, width in enumerate(given))

    def _border(self, case: Case, index: int, given: Any) -> Border:
        spec, width = case.inputs[index], _asked("border", given, _width, case)
        if spec.dtype.is_block:
            raise UsageError(f"a tensor of {spec.dtype} can have no `border`; declare `overread`")
        pad = case.op.border_reached(*case.inputs) if width == "pad" else width
        names, rank = case.axes.names[index] if case.axes else (), len(spec.shape)
        is_image = "h" in names and "w" in names
        rows, columns = map(names.index, "hw") if is_image else (rank - 2, rank - 1)
        sides = {rows: pad[:2], columns: pad[2:]}
        holds = _asked("border_holds", self.border_holds, _contents, case)
        return Border(tuple(sides.get(axis, (0, 0)) for axis in range(rank)), _stored(holds, spec))


def _asked(name: str, given: Any, read: Any, case: Case) -> Any:
    try:
        return read(given(case.op, *case.tensors)) if callable(given) else given
    except Exception as error:  # the user's own code
        raise UsageError(
            f"`{name}` failed with {error!r} on '{case.id}'; it is called with the op, "
            f"then {len(case.inputs)} input(s), then {len(case.outputs)} output(s)"
        ) from error


def _width(given: Any) -> Any:
    try:
        return given if isinstance(given, str) and given == "pad" else as_pad(given)
    except UsageError:
        forms = '"pad", an integer, (rows, columns) or (top, bottom, left, right)'
        raise UsageError(f"a border is {forms}, none negative, not {given!r}") from None


def _contents(given: Any) -> Any:
    return given if isinstance(given, Real) else choice("border_holds", given, CONTENTS)


def _stored(holds: str | float, spec: TensorSpec) -> str | float:
    lowest = float("-inf") if spec.dtype.is_float else spec.dtype.limits[0]
    value = {"zero": spec.zero_point, "lowest": lowest}.get(str(holds), holds)
    if isinstance(value, str):
        return value
    try:
        stored: float = as_stored(value, spec.dtype).item()
    except ValueError as error:
        raise UsageError(f"a border cannot hold {holds!r} here: {error}") from None
    return stored
