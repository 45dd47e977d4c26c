"""Softmax."""

from typing import Any, ClassVar

import attrs

from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.parameters import as_axis
from kernelproof.signature import Names, last_moved_to
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Softmax(Op):
    """`exp(x - max) / sum(exp(x - max))` along one axis, for float and quantized types.

    A logit of -inf gives exactly 0. A line that holds NaN or +inf, or nothing but -inf, has no
    softmax: the reference gives NaN, and a kernel any value unless it declares `nan="propagate"`.
    By default the codes of a quantized output span [0, 1): in 8 bits, steps of 1/256.
    """

    inputs: ClassVar[Any] = {"x": "... n"}

    axis: int = attrs.field(default=-1, converter=as_axis)

    def axis_order(self, axes: Names) -> Names:
        return last_moved_to(self.axis, axes)

    def outputs(self, x: TensorSpec) -> TensorSpec:
        dtype = x.dtype
        require(not dtype.is_integer, "softmax needs a float or quantized type", dtype=dtype)
        if dtype.is_float:
            return x
        zero_point = 0 if dtype.is_symmetric else dtype.limits[0]
        return TensorSpec(x.shape, dtype, 1 / (dtype.limits[1] + 1 - zero_point), zero_point)

    def may_overwrite(self, index: int) -> bool:
        return True
