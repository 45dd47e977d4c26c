import attrs
import numpy as np

from kernelproof.ops.concatenate import Concatenate
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import concatenated
from kernelproof.tensors import Tensor, TensorSpec


def concatenate(calc: Calculator, op: Concatenate, *tensors: Tensor | TensorSpec) -> Expected:
    inputs = [tensor for tensor in tensors if isinstance(tensor, Tensor)]
    output = tensors[-1]
    assert isinstance(output, TensorSpec)
    stored = np.concatenate([tensor.array for tensor in inputs], op.axis)
    source = np.repeat(np.arange(len(inputs)), [tensor.shape[op.axis] for tensor in inputs])
    source = source.reshape(-1, *[1] * (stored.ndim - 1 - op.axis % stored.ndim))
    if all(tensor.spec.quantization == output.quantization for tensor in inputs):
        expected = calc.copy(stored, output.dtype)
    else:
        real = concatenated([calc.load(tensor) for tensor in inputs], op.axis)
        scales = np.array([tensor.scale for tensor in inputs])[source]
        expected = calc.store(real, output, operands=(source, stored), integer_scales=(scales,))
    return expected if op.only is None else attrs.evolve(expected, untouched=source != op.only)
