"""Slices picked by their indices, as in an embedding."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.indices import as_index_type
from kernelproof.parameters import as_axis
from kernelproof.signature import Names, Operand, last_moved_to
from kernelproof.tensors import MAX_RANK, TensorSpec


@attrs.frozen(cache_hash=True)
class Gather(Op):
    """`np.take(data, indices, axis)`: the axes of the indices take the place of `axis`.

    The indices have up to three axes and the type `index_type`. Values of any type are copied.
    """

    inputs: ClassVar[Any] = {"data": "... n", "indices": Operand("i? j? m?", "S64", below="n")}
    requantizes: ClassVar[bool] = False

    axis: int = attrs.field(default=0, converter=as_axis)
    index_type: str = attrs.field(default="S64", converter=as_index_type, kw_only=True)

    def axis_order(self, axes: Names) -> Names:
        return last_moved_to(self.axis, axes) if "n" in axes else axes

    def input_types(self, dtype: DType, count: int) -> Sequence[DType]:
        return [dtype, *[DType(self.index_type)] * (count - 1)]

    def outputs(self, data: TensorSpec, indices: TensorSpec) -> TensorSpec:
        axis = self.axis % len(data.shape)
        shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
        require(len(shape) <= MAX_RANK, f"the output has at most {MAX_RANK} axes", shape=shape)
        return data.with_shape(shape)
