"""The ops whose second tensor, the weights or the output, has a type of its own."""

from collections.abc import Sequence

from kernelproof.dtypes import DType
from kernelproof.op import Op
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.products import ProductOp
from kernelproof.ops.quantize import Quantize


def second_types(op: type[Op], first: DType, listed: Sequence[DType]) -> list[DType]:
    """Those that a kernel takes if it lists these types, the plainest first; none if no choice."""
    quantized = [dtype for dtype in listed if dtype.is_quantized]
    quantized += [DType.QSYMM8] * (DType.QSYMM8_PER_CHANNEL in listed)
    if issubclass(op, ProductOp) and first.is_quantized:
        return [first if first.itemsize == 1 else DType.QSYMM8, *quantized]
    if op is Quantize:
        return quantized or [DType.QASYMM8]
    if op is Dequantize:
        return [dtype for dtype in listed if dtype.is_float] or [DType.F32]
    return []
