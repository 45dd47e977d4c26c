"""The rules for the types of a product whose weights have a block type."""

from collections.abc import Sequence

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.tensors import TensorSpec

FLOATS = (DType.F32, DType.F16, DType.BF16)


def check_block_factors(inputs: Sequence[TensorSpec], output: DType) -> None:
    a, b, *bias = (spec.dtype for spec in inputs)
    rule = "block weights need F32, F16, BF16 or Q8_0 activations, as in dtype=F32+Q4_0"
    require(a in (*FLOATS, DType.Q8_0), rule, a=a)
    require(b.is_block, "Q8_0 activations need weights of a block type", b=b)
    for dtype in bias:
        require(dtype == output, f"where the output is {output}, the bias is {output}", bias=dtype)
