"""Reductions along one axis."""

from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.indices import as_index_type
from kernelproof.parameters import as_axis, choice, flag
from kernelproof.signature import Names, last_moved_to
from kernelproof.tensors import TensorSpec

KINDS = ("sum", "mean", "max", "min", "argmax", "argmin")


def _as_kind(value: str) -> str:
    return choice("kind", value, KINDS)


def _as_keepdims(value: bool) -> bool:
    return flag("keepdims", value)


@attrs.frozen(cache_hash=True)
class Reduce(Op):
    """One value for each line along `axis`. With `keepdims` that axis stays, with extent 1.

    argmax and argmin give an index of `index_type`. Where values tie, any of their indices is
    right, unless the kernel declares `ties`. Sums of plain integers wrap. An empty line has the
    sum 0, the type's lowest value as its maximum and the highest as its minimum.
    """

    inputs: ClassVar[Any] = {"x": "... n"}

    kind: str = attrs.field(converter=_as_kind)
    axis: int = attrs.field(default=-1, converter=as_axis)
    keepdims: bool = attrs.field(default=False, converter=_as_keepdims)
    index_type: str = attrs.field(default="S64", converter=as_index_type, kw_only=True)

    @property
    def gives_indices(self) -> bool:
        return self.kind in ("argmax", "argmin")

    def axis_order(self, axes: Names) -> Names:
        return last_moved_to(self.axis, axes)

    def outputs(self, x: TensorSpec) -> TensorSpec:
        axis = self.axis % len(x.shape)
        shape = (*x.shape[:axis], *[1] * self.keepdims, *x.shape[axis + 1 :])
        if self.kind == "mean":
            require(not x.dtype.is_integer, "mean needs a float or quantized type", dtype=x.dtype)
        if self.kind == "mean" or self.gives_indices:
            require(x.shape[axis], f"an empty line has no {self.kind}", shape=x.shape)
        if not self.gives_indices:
            return x.with_shape(shape)
        dtype = DType(self.index_type)
        require(x.shape[axis] - 1 <= dtype.limits[1], f"the indices do not fit {dtype}")
        return TensorSpec(shape, dtype)
