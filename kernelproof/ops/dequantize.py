"""From codes to floats."""

from typing import ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Dequantize(Op):
    """`(code - zero_point) * scale`, per tensor or per channel, to F32 or another float type."""

    per_channel: ClassVar[bool] = True

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        (x,) = inputs
        require(x.dtype.is_quantized, "dequantize needs a quantized input", dtype=x.dtype)
        return TensorSpec(x.shape, DType.F32)

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        require(output.dtype.is_float, "dequantize needs a float output", dtype=output.dtype)
