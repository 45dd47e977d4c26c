"""What matmul and convolution share: dot products, a bias and an activation, in every type."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.activation import Activation
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.dots import Product
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import gamma
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.bounds.rounding import quantized
from kernelproof.reference.ops.activation import activated
from kernelproof.reference.ops.fp8_products import sums_of_codes
from kernelproof.tensors import Tensor, TensorSpec


def products(
    calc: Calculator,
    product: Product,
    terms: int,
    tensors: Sequence[Any],
    activation: Activation | None,
    by_channel: Callable[[Array], Array],
    saturate: bool = True,
) -> Expected:
    """`tensors` are the inputs and the output. `by_channel` lays a vector along the output."""
    x, weights, *biases, output = tensors
    bias = by_channel(biases[0].array) if biases else np.zeros((), DType.S32.storage)
    if x.dtype.is_integer:
        wrapped = product(x.array.astype(np.uint64), weights.array.astype(np.uint64))
        wrapped = np.asarray(wrapped + bias.astype(np.uint64))
        return calc.copy(wrapped.astype(output.dtype.storage), output.dtype)
    addend = calc.load(biases[0]).moved(by_channel) if biases and output.dtype.is_float else None
    if not x.dtype.is_quantized:
        total = calc.dot_by(product, x, weights, terms, addend)
        return calc.store(activated(calc, activation, total), output)
    bias = bias.astype(np.float64)
    if output.dtype.is_integer:
        return _unscaled(calc, product, terms, (x, weights), bias, output)
    scale = _scale(x, weights, by_channel)
    if output.dtype.is_float:
        total = _real_sums(calc, product, terms, (x, weights), scale, addend)
        return calc.store(activated(calc, activation, total), output, saturate=saturate)
    if calc.arithmetic.dequantize_first:
        total = calc.dot_by(product, x, weights, terms, calc.rescaled(bias, 0, scale))
    else:
        sums = product(_steps(x), _steps(weights))  # exact, since they stay below 2^53
        total = calc.rescaled(sums, bias, scale).freed(_overflows(sums + bias, x))
    return calc.store(activated(calc, activation, total), output, integer_scales=(scale,))


def _scale(x: Tensor, weights: Tensor, by_channel: Callable[[Array], Array]) -> Array:
    """What one step of each sum stands for. Only the rows of a matrix have scales of their own."""
    rows, columns = np.asarray(x.scale), np.asarray(weights.scale)
    rows = rows[:, None] if rows.ndim and len(weights.shape) > 1 else rows
    return np.asarray(rows * (by_channel(columns) if columns.ndim else columns))


def _unscaled(
    calc: Calculator,
    product: Product,
    terms: int,
    factors: tuple[Tensor, Tensor],
    bias: Array,
    output: TensorSpec,
) -> Expected:
    """An S32 output: exact for integer codes, and rounded for FP8 ones, if the sum fits."""
    if factors[0].dtype.is_fp8:
        sums = sums_of_codes(calc, product, terms, factors, bias)
        sums = sums.freed(~(sums.magnitude <= DType.S32.limits[1]))
        # A kernel's sum is inexact, so it need not meet a tie where the exact one does.
        return quantized(
            sums, output, calc.arithmetic, operands=(), integer_scales=(), exact_ties=False
        )
    exact = np.asarray(product(*map(_steps, factors)) + bias)
    value = np.clip(exact, *DType.S32.limits)
    return attrs.evolve(calc.copy(value.astype(np.int32), DType.S32), free=value != exact)


def _real_sums(
    calc: Calculator,
    product: Product,
    terms: int,
    factors: tuple[Tensor, Tensor],
    scale: Array,
    bias: Interval | None,
) -> Interval:
    """Of quantized factors, for a float output. The bias is a real value."""
    x, wide = factors[0], calc.accumulator
    if x.dtype.is_fp8:
        sums = wide.mul(sums_of_codes(calc, product, terms, factors, np.zeros(())), scale)
    elif calc.arithmetic.dequantize_first:
        sums = calc.dot_by(product, *factors, terms)
    else:
        steps = product(*map(_steps, factors))
        sums = wide.rescaled(steps, 0, scale).freed(_overflows(steps, x))
    if bias is None:
        return sums
    if x.dtype.is_fp8 or calc.arithmetic.dequantize_first:
        # The sums may start from the bias, which each of their roundings then meets.
        bias = bias.widened(gamma(terms + 2, 2 * wide.unit_roundoff) * bias.magnitude)
    # The bias may also be added to a sum that is already stored in the output's type.
    return calc.add(calc.within_ulp(sums, 0.5), bias)


def _steps(tensor: Tensor) -> Array:
    return tensor.array.astype(np.float64) - tensor.spec.along_channels(tensor.zero_point)


def _overflows(sums: Array, x: Tensor) -> Any:
    """8-bit types have a 32-bit accumulator. Partial sums may wrap, but the whole must fit."""
    least, greatest = DType.S32.limits
    return (x.dtype.itemsize == 1) & ((sums < least) | (sums > greatest))
