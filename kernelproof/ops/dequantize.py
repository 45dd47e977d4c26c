"""From codes to floats."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.fp8 import FP8_TYPES, is_plain_float
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Dequantize(Op):
    """`(code - zero_point) * scale`, per tensor or per channel, to F32 or another float type."""

    inputs: ClassVar[Any] = {"x": "... n?"}
    per_channel: ClassVar[bool] = True
    extra_types: ClassVar[Sequence[str]] = FP8_TYPES

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        return [dtype for dtype in listed if is_plain_float(dtype)] or [DType.F32]

    def outputs(self, x: TensorSpec) -> TensorSpec:
        require(x.dtype.is_quantized, "dequantize needs a quantized input", dtype=x.dtype)
        return TensorSpec(x.shape, DType.F32)

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        rule = "dequantize needs a float output without a scale"
        require(is_plain_float(output.dtype), rule, dtype=output.dtype)
