"""Matrix multiplication."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelproof.activation import Activation, as_activation, check_activation
from kernelproof.ops.products import ProductOp, check_factors
from kernelproof.signature import Operand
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
    inputs: ClassVar[Any] = {
        "a": Operand("... m? k", broadcast="..."),
        "b": Operand("... k n?", broadcast="..."),
        "bias": Operand("n", optional=True),
    }

    activation: Activation | None = attrs.field(default=None, converter=as_activation)

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        a, b = inputs[:2]
        columns = b.shape[1:][-1:]
        check_factors(inputs, len(b.shape) - 1 if columns else None)
        check_activation(self.activation, a.dtype)
        outer = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return a.with_shape((*outer, *a.shape[-2:-1], *columns))

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        return x.shape[-1]

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [inputs[0].shape, inputs[1].shape]
