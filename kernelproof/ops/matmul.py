"""Matrix multiplication."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from kernelproof.errors import require
from kernelproof.ops.activation import Activation, as_activation, check_activation
from kernelproof.ops.elementwise import broadcast_shape
from kernelproof.ops.products import ProductOp, check_bias, check_factors
from kernelproof.tensors import Shape, TensorSpec


@attrs.frozen(cache_hash=True)
class MatMul(ProductOp):
    """`activation(a @ b + bias)`, by numpy's rules. The inputs are a, b and optionally the bias.

    a is (..., M, K), b is (..., K, N) and the bias is (N,). The outer axes broadcast. An operand
    with one axis is a row (a) or a column (b, so N is 1), and the output lacks that axis.

    Floats and plain integers (which wrap) have one type throughout. With a quantized a, b has any
    8-bit quantized type, per tensor or per channel along N, and the bias is plain S32 in units of
    `a.scale * b.scale`. The output has a's type, and by default its scale and zero point.
    """

    name: ClassVar[str] = "matmul"

    activation: Activation | None = attrs.field(default=None, converter=as_activation)

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        a, b, *bias = inputs
        require(a.shape and b.shape, "each operand needs at least 1 axis", a=a.shape, b=b.shape)
        rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
        require(
            a.shape[-1] == b.shape[-1 - len(columns)],
            "a must have as many columns as b has rows",
            a=a.shape,
            b=b.shape,
        )
        check_factors(a, b, len(b.shape) - 1 if columns else None)
        check_bias(bias, a.dtype, columns[0] if columns else 1)
        check_activation(self.activation, a.dtype)
        return a.with_shape((*broadcast_shape(a.shape[:-2], b.shape[:-2]), *rows, *columns))

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        return x.shape[-1]

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [inputs[0].shape, inputs[1].shape]

    def broadcasts(self, *inputs: TensorSpec) -> bool:
        return inputs[0].shape[:-2] != inputs[1].shape[:-2]
