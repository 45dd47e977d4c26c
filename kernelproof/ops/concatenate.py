"""Concatenation."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.parameters import as_axis, integer
from kernelproof.tensors import Shape, TensorSpec


def _as_only(value: int | None) -> int | None:
    return None if value is None else integer("only", value, least=0)


@attrs.frozen(cache_hash=True)
class Concatenate(Op):
    """The inputs one after another along `axis`, requantized to the output's parameters.

    With `only=i`, input i is written to its slice and the rest of the output is left untouched.
    """

    arity: ClassVar[tuple[int, int | None]] = (1, None)

    axis: int = attrs.field(default=-1, converter=as_axis)
    only: int | None = attrs.field(default=None, converter=_as_only)

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        first, rank = inputs[0], len(inputs[0].shape)
        require(-rank <= self.axis < rank, "no such axis", axis=self.axis, shape=first.shape)
        require(
            self.only is None or self.only < len(inputs),
            "only must be the index of an input",
            only=self.only,
            inputs=len(inputs),
        )
        axis = self.axis % rank
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for other in inputs[1:]:
            require(
                other.dtype == first.dtype,
                "the inputs must have one type",
                first=first.dtype,
                other=other.dtype,
            )
            require(
                len(other.shape) == rank
                and (other.shape[:axis], other.shape[axis + 1 :]) == (before, after),
                "the shapes may differ only along the axis",
                axis=self.axis,
                first=first.shape,
                other=other.shape,
            )
        return first.with_shape((*before, sum(spec.shape[axis] for spec in inputs), *after))

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [spec.shape for spec in inputs]
