"""Rotary position embedding."""

from typing import Any, ClassVar

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.parameters import flag
from kernelproof.tensors import TensorSpec


def _as_interleaved(value: bool) -> bool:
    return flag("interleaved", value)


@attrs.frozen(cache_hash=True)
class RoPE(Op):
    """Rotates r pairs of each row of x, by the angles of the row's position s.

    Pair i is the elements (i, r + i), or (2i, 2i + 1) if `interleaved`. The pair (x1, x2) becomes
    `(x1 * cos - x2 * sin, x2 * cos + x1 * sin)`. The elements from 2r on are copied.
    """

    name: ClassVar[str] = "rope"
    inputs: ClassVar[Any] = {"x": "b h s d", "cos": "s r", "sin": "s r"}

    interleaved: bool = attrs.field(default=False, converter=_as_interleaved)

    def check_inputs(self, *inputs: TensorSpec) -> None:
        x, cos, _ = inputs
        d, r = x.shape[-1], cos.shape[-1]
        require(x.dtype.traits.computed_in, "rope needs F16, BF16, F32 or F64", dtype=x.dtype)
        require(2 * r <= d, "cos and sin have one column for each pair, so 2r <= d", r=r, d=d)

    def pairs(self, r: int) -> tuple[slice, slice]:
        """Where a row has the first and the second elements of its r pairs."""
        if self.interleaved:
            return slice(0, 2 * r, 2), slice(1, 2 * r, 2)
        return slice(0, r), slice(r, 2 * r)

    def may_overwrite(self, index: int) -> bool:
        return index == 0

    def case_traits(self, *inputs: TensorSpec) -> dict[str, bool]:
        return {"only a part of each row rotates": 2 * inputs[1].shape[-1] < inputs[0].shape[-1]}

    def output_regions(self, *inputs: TensorSpec) -> dict[str, Array]:
        x, cos, _ = inputs
        return {"in the part that does not rotate": np.arange(x.shape[-1]) >= 2 * cos.shape[-1]}
