"""From floats to codes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.fp8 import FP8_TYPES, as_saturate, check_saturate, is_plain_float
from kernelproof.tensors import TensorInfo, TensorSpec


@attrs.frozen(cache_hash=True)
class Quantize(Op):
    """`clamp(round_half_even(x / scale) + zero_point)`, from any float to any quantized type.

    The scale, the zero point and any `channel_axis` are the output's, so `out` is needed; its type
    defaults to QASYMM8. Infinities saturate, and NaN may give any code.

    To an FP8 type it is `x / scale`, rounded to nearest even, and NaN stays NaN. With `saturate`,
    what is too large, infinity too, gives the largest finite value. Without it, that gives
    infinity in F8E5M2 and NaN in F8E4M3.
    """

    inputs: ClassVar[Any] = {"x": "... n?"}
    per_channel: ClassVar[bool] = True
    extra_types: ClassVar[Sequence[str]] = FP8_TYPES

    saturate: bool = attrs.field(default=True, converter=as_saturate)

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        return [dtype for dtype in listed if dtype.is_quantized] or [DType.QASYMM8]

    def outputs(self, x: TensorSpec) -> TensorSpec:
        require(is_plain_float(x.dtype), "quantize needs a float input", dtype=x.dtype)
        return TensorSpec(x.shape, DType.QASYMM8)

    def infer(
        self, inputs: Sequence[TensorSpec], out: TensorInfo | TensorSpec | None = None
    ) -> tuple[TensorSpec, ...]:
        outputs = super().infer(inputs, out)
        require(
            outputs[0].dtype.is_fp8 or (out is not None and out.scale is not None),
            "quantize needs its output described: out=kp.TensorInfo(dtype=..., scale=...), "
            "or out_dtype in a dataset",
        )
        return outputs

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        require(output.dtype.is_quantized, "quantize needs a quantized output", dtype=output.dtype)
        check_saturate(self.saturate, output.dtype)
