from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.matmul import MatMul
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.products import products
from kernelproof.tensors import Tensor


def matmul(calc: Calculator, op: MatMul, a: Tensor, b: Tensor, *rest: Any) -> Expected:
    def by_column(vector: Array) -> Array:
        return vector if len(b.shape) > 1 else vector.reshape(())

    tensors = (a, b, *rest)
    return products(calc, np.matmul, a.shape[-1], tensors, op.activation, by_column, op.saturate)
