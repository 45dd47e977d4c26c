"""Concatenation."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.errors import require
from kernelproof.op import Halves, Op
from kernelproof.parameters import as_axis, integer
from kernelproof.signature import Names, last_moved_to
from kernelproof.tensors import Shape, TensorSpec


def _as_only(value: int | None) -> int | None:
    return None if value is None else integer("only", value, least=0)


@attrs.frozen(cache_hash=True)
class Concatenate(Op):
    """The inputs one after another along `axis`, requantized to the output's parameters.

    With `only=i`, input i is written to its slice and the rest of the output is left untouched.
    """

    inputs: ClassVar[Any] = {"*parts": "... n*"}

    axis: int = attrs.field(default=-1, converter=as_axis)
    only: int | None = attrs.field(default=None, converter=_as_only)

    def axis_order(self, axes: Names) -> Names:
        return last_moved_to(self.axis, axes)

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        rule = "only must be the index of an input"
        require((self.only or 0) < len(inputs), rule, only=self.only, inputs=len(inputs))
        shape = list(inputs[0].shape)
        shape[self.axis] = sum(spec.shape[self.axis] for spec in inputs)
        return inputs[0].with_shape(shape)

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        """In the middle of the joined axis, wherever among the inputs that is."""
        extents = [spec.shape[self.axis] for spec in inputs]
        ends = [min(max(sum(extents) // 2 - sum(extents[:i]), 0), n) for i, n in enumerate(extents)]
        return (
            (self, [(self.axis, 0, end) for end in ends]),
            (self, [(self.axis, end, n) for end, n in zip(ends, extents, strict=True)]),
        )

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [spec.shape for spec in inputs]
