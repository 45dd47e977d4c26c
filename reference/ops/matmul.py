from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.matmul import MatMul
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.activation import activated
from kernelproof.reference.ops.block_products import block_products
from kernelproof.reference.ops.products import products
from kernelproof.tensors import Tensor


def matmul(calc: Calculator, op: MatMul, a: Tensor, b: Tensor, *rest: Any) -> Expected:
    def by_column(vector: Array) -> Array:
        return vector if len(b.shape) > 1 else vector.reshape(())

    if b.dtype.is_block:
        *bias, output = rest
        addend = calc.load(bias[0]).moved(by_column) if bias else None
        return calc.store(
            activated(calc, op.activation, block_products(calc, a, b, addend)), output
        )
    tensors = (a, b, *rest)
    return products(calc, np.matmul, a.shape[-1], tensors, op.activation, by_column, op.saturate)
