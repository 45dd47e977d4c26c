"""From codes to floats."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import BLOCK, BLOCK_TYPES, DType
from kernelproof.errors import require
from kernelproof.op import Halves, Op
from kernelproof.ops.fp8 import FP8_TYPES, is_plain_float
from kernelproof.signature import Operand
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Dequantize(Op):
    """`(code - zero_point) * scale`, per tensor or per channel, to F32 or another float type.

    A block type has its blocks along the last axis.
    """

    inputs: ClassVar[Any] = {"x": Operand("... n?", blocks="n")}
    per_channel: ClassVar[bool] = True
    extra_types: ClassVar[Sequence[str]] = (*FP8_TYPES, *BLOCK_TYPES)

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        return [dtype for dtype in listed if is_plain_float(dtype)] or [DType.F32]

    def outputs(self, x: TensorSpec) -> TensorSpec:
        require(
            x.dtype.is_quantized or x.dtype.is_block,
            "dequantize needs a quantized input",
            dtype=x.dtype,
        )
        return TensorSpec(x.shape, DType.F32)

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        (x,) = inputs
        middle = x.shape[-1] // (2 * BLOCK) * BLOCK if x.dtype.is_block else 0
        ends = [(0, middle), (middle, x.shape[-1])] if middle else []
        return [(self, [(-1, *part)]) for part in ends]

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        rule = "dequantize needs a float output without a scale"
        require(is_plain_float(output.dtype), rule, dtype=output.dtype)
