"""What matmul and convolution share: dot products, a bias and an activation, in every type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelproof.activation import Activation
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.dots import Product
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.activation import activated
from kernelproof.tensors import Tensor, TensorSpec


def products(
    calc: Calculator,
    product: Product,
    terms: int,
    tensors: Sequence[Any],
    activation: Activation | None,
    by_channel: Callable[[Array], Array],
) -> Expected:
    """`tensors` are the inputs and the output. `by_channel` lays a vector along the output."""
    x, weights, *biases, output = tensors
    bias = by_channel(biases[0].array) if biases else np.zeros((), x.dtype.storage)
    if output.dtype.is_integer:
        wrapped = product(x.array.astype(np.uint64), weights.array.astype(np.uint64))
        wrapped = np.asarray(wrapped + bias.astype(np.uint64))
        return calc.copy(wrapped.astype(output.dtype.storage), output.dtype)
    if output.dtype.is_float:
        addend = calc.load(biases[0]).moved(by_channel) if biases else None
        total = calc.dot_by(product, x, weights, terms, addend)
        return calc.store(activated(calc, activation, total), output)
    scale = x.scale * np.asarray(weights.scale)
    scale = by_channel(scale) if scale.ndim else scale
    bias = bias.astype(np.float64)
    if calc.arithmetic.dequantize_first:
        total = calc.dot_by(product, x, weights, terms, calc.rescaled(bias, 0, scale))
    else:
        sums = product(_steps(x), _steps(weights))  # exact, since they stay below 2^53
        total = calc.rescaled(sums, bias, scale).freed(_overflows(sums + bias, output))
    return calc.store(activated(calc, activation, total), output, integer_scales=(scale,))


def _steps(tensor: Tensor) -> Array:
    return tensor.array.astype(np.float64) - tensor.spec.along_channels(tensor.zero_point)


def _overflows(sums: Array, output: TensorSpec) -> Any:
    """8-bit types have a 32-bit accumulator. Partial sums may wrap, but the whole must fit."""
    least, greatest = DType.S32.limits
    return (output.dtype.itemsize == 1) & ((sums < least) | (sums > greatest))
