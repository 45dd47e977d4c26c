"""From floats to codes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.tensors import TensorInfo, TensorSpec


@attrs.frozen(cache_hash=True)
class Quantize(Op):
    """`clamp(round_half_even(x / scale) + zero_point)`, from any float to any quantized type.

    The scale, the zero point and any `channel_axis` are the output's, so `out` is needed; its type
    defaults to QASYMM8. Infinities saturate, and NaN may give any code.
    """

    inputs: ClassVar[Any] = {"x": "... n?"}
    per_channel: ClassVar[bool] = True

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        return [dtype for dtype in listed if dtype.is_quantized] or [DType.QASYMM8]

    def outputs(self, x: TensorSpec) -> TensorSpec:
        require(x.dtype.is_float, "quantize needs a float input", dtype=x.dtype)
        return TensorSpec(x.shape, DType.QASYMM8)

    def infer(
        self, inputs: Sequence[TensorSpec], out: TensorInfo | TensorSpec | None = None
    ) -> tuple[TensorSpec, ...]:
        outputs = super().infer(inputs, out)
        require(
            out is not None and out.scale is not None,
            "quantize needs its output described: out=kp.TensorInfo(dtype=..., scale=...), "
            "or out_dtype in a dataset",
        )
        return outputs

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        require(output.dtype.is_quantized, "quantize needs a quantized output", dtype=output.dtype)
