import numpy as np

from kernelproof.ops.gather import Gather
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec


def gather(
    calc: Calculator, op: Gather, data: Tensor, indices: Tensor, output: TensorSpec
) -> Expected:
    return calc.copy(np.asarray(np.take(data.array, indices.array, op.axis)), output.dtype)
