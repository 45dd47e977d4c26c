"""Matrix multiplication."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelproof.activation import Activation, as_activation, check_activation
from kernelproof.dtypes import BLOCK_TYPES, DType
from kernelproof.errors import require
from kernelproof.ops.block_products import FLOATS, check_block_factors
from kernelproof.ops.fp8 import FP8_TYPES, as_saturate, check_saturate
from kernelproof.ops.products import ProductOp, check_bias, check_per_tensor, check_weights
from kernelproof.signature import Operand
from kernelproof.tensors import Shape, TensorInfo, TensorSpec

_UNSCALED_OUTPUTS = (DType.F32, DType.F16, DType.BF16, DType.S32)


@attrs.frozen(cache_hash=True)
class MatMul(ProductOp):
    """`activation(a @ b + bias)`, by numpy's rules. The inputs are a, b and optionally the bias.

    a is (..., M, K), b is (..., K, N) and the bias is (N,). The outer axes broadcast. An operand
    with one axis is a row (a) or a column (b, so N is 1), and the output lacks that axis.

    Floats and plain integers (which wrap) have one type throughout. With a quantized a, b has any
    8-bit quantized type, per tensor or per channel along N, and the bias is plain S32 in units of
    `a.scale * b.scale`. The output has a's type, and by default its scale and zero point.

    With an FP8 a, b is FP8 too, and the output is F32 by default. It may be FP8, where `saturate`
    is as for `Quantize` and the bias is F32.

    Either may have an F32, F16 or BF16 output and a bias of that type, or an S32 output, which
    holds the sums without the scales. Unless the output has integer codes, a may be per row.

    b may have a block type, with its blocks along K, beside a float or Q8_0 a. The output and the
    bias have a's float type. With Q8_0 they are F32 by default, and may be F16 or BF16.
    """

    name: ClassVar[str] = "matmul"
    inputs: ClassVar[Any] = {
        "a": Operand("... m? k", broadcast="...", blocks="k"),
        "b": Operand("... k n?", broadcast="...", blocks="k"),
        "bias": Operand("n", optional=True),
    }
    extra_types: ClassVar[Sequence[str]] = (*FP8_TYPES, *BLOCK_TYPES)

    activation: Activation | None = attrs.field(default=None, converter=as_activation)
    saturate: bool = attrs.field(default=True, converter=as_saturate)

    @classmethod
    def output_types(cls, first: DType) -> Sequence[DType]:
        if first.is_block:
            return FLOATS
        if first.is_fp8:
            return (*_UNSCALED_OUTPUTS, *FP8_TYPES)
        return (first, *_UNSCALED_OUTPUTS) if first.is_quantized else ()

    def input_types_for(self, dtypes: Sequence[DType], output: DType) -> Sequence[DType]:
        bias = DType.F32 if output.is_fp8 else output if output.is_float else DType.S32
        has_codes = dtypes[0].is_quantized or dtypes[0].is_block
        return [*dtypes[:2], bias][: len(dtypes)] if has_codes else dtypes

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        a, b, *bias = inputs
        columns = b.shape[1:][-1:]
        check_weights(a, b, len(b.shape) - 1 if columns else None)
        check_activation(self.activation, a.dtype)
        outer = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = (*outer, *a.shape[-2:-1], *columns)
        if a.dtype.is_fp8 or a.dtype.is_block:
            is_like_the_bias = bias and bias[0].dtype in (DType.F16, DType.BF16)
            return TensorSpec(shape, bias[0].dtype if is_like_the_bias else DType.F32)
        return a.with_shape(shape) if a.channel_axis is None else TensorSpec(shape, a.dtype)

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        check_per_tensor(output)

    def infer(
        self, inputs: Sequence[TensorSpec], out: TensorInfo | TensorSpec | None = None
    ) -> tuple[TensorSpec, ...]:
        outputs = super().infer(inputs, out)
        a, dtype = inputs[0], outputs[0].dtype
        allowed = self.output_types(a.dtype) or [a.dtype]
        rule = f"matmul cannot change the type from {a.dtype} to {dtype}"
        require(dtype in allowed, f"{rule}; the output may be {', '.join(allowed)}")
        check_saturate(self.saturate, dtype)
        check_activation(self.activation, dtype)
        if any(spec.dtype.is_block for spec in inputs):
            check_block_factors(inputs, dtype)
        elif dtype.is_quantized and not dtype.is_fp8:
            check_per_tensor(a)
            check_bias(inputs)
        elif a.dtype.is_quantized:
            self._check_rows_and_bias(inputs, dtype)
        return outputs

    def _check_rows_and_bias(self, inputs: Sequence[TensorSpec], output: DType) -> None:
        a, types = inputs[0], [spec.dtype for spec in inputs]
        rule = "a has one scale, or one for each row"
        require(a.channel_axis in (None, len(a.shape) - 2), rule, channel_axis=a.channel_axis)
        bias = self.input_types_for(types, output)[-1]
        require(
            types[-1] == bias, f"where the output is {output}, the bias is {bias}", bias=types[-1]
        )

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        return x.shape[-1]

    def case_traits(self, *inputs: TensorSpec) -> dict[str, bool]:
        return {f"the weights are {inputs[1].dtype}": inputs[1].dtype.is_block}

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [inputs[0].shape, inputs[1].shape]
