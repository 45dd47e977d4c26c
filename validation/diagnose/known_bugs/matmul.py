from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.matmul import matmul
from kernelproof.reference.ops.products import products as dot_products
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import products
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)

_MOST_PRODUCTS = 1 << 21


def _stopping_at(step: int | None, op: Any, a: Tensor, b: Tensor, *bias: Tensor) -> Arguments:
    """After the last whole step of K, or without a step before its last term."""
    k = np.arange(a.shape[-1]).reshape(-1, *[1] * (len(b.shape) > 1))
    lost = k >= k.size - (k.size % step if step else 1)
    return (op, a, products.without(b, lost), *bias) if lost.any() else None


def _reads_transposed(op: Any, a: Tensor, b: Tensor, *bias: Tensor) -> Arguments:
    if len(b.shape) < 2:
        return None
    by_column = b.array.reshape(*b.shape[:-2], b.shape[-1], b.shape[-2])
    return op, a, with_values(b, by_column.swapaxes(-1, -2)), *bias


def _repeats_the_first_matrix(index: int, op: Any, *inputs: Tensor) -> Arguments:
    batch = inputs[index]
    first = with_values(
        batch, np.broadcast_to(batch.array[(0,) * (len(batch.shape) - 2)], batch.shape)
    )
    return (op, *inputs[:index], first, *inputs[index + 1 :]) if len(batch.shape) > 2 else None


def _without_a_scale(index: int, op: Any, *inputs: Tensor) -> Arguments:
    factor = inputs[index]
    unscaled = Tensor.of(factor.array, attrs.evolve(factor.spec, scale=_ones_like(factor.scale)))
    return (op, *inputs[:index], unscaled, *inputs[index + 1 :]) if factor.scale != 1 else None


def _ones_like(scale: Any) -> Any:
    return (1.0,) * len(scale) if np.ndim(scale) else 1.0


def _last_block_unscaled(step: int, lost: str, op: Any, *inputs: Tensor) -> Arguments:
    """`lost` names the factors whose scales the terms after the last whole block go without."""
    a, b, *bias = inputs
    in_last = np.arange(a.shape[-1]) >= a.shape[-1] // step * step
    if not (a.dtype.is_fp8 and in_last.any() and not in_last.all()):
        return None

    def unscaled(factor: Tensor, marked: Array) -> Tensor:
        scale = factor.spec.along_channels(factor.scale)
        return with_values(factor, factor.array.astype(float) / np.where(marked, scale, 1))

    a = unscaled(a, in_last) if "a" in lost else a
    return op, a, unscaled(b, in_last.reshape(-1, *[1] * (len(b.shape) > 1))), *bias


def _scales_the_bias(op: Any, a: Tensor, b: Tensor, *bias: Tensor) -> Arguments:
    """The bias is one more term of each sum: a column of ones in a, times a row of b."""
    if not (a.dtype.is_quantized and bias and bias[0].dtype.is_float):
        return None

    def extended(factor: Tensor, axis: int, steps: Array) -> Tensor:
        shape = np.take(factor.array, [0], axis).shape
        codes = steps + factor.spec.along_channels(factor.zero_point)
        parts = factor.array.astype(float), np.broadcast_to(codes, shape)
        return with_values(factor, np.concatenate(parts, axis))

    depth_axis = -min(len(b.shape), 2)
    return op, extended(a, -1, np.ones(())), extended(b, depth_axis, bias[0].array.astype(float))


def _in_16_bit_pairs(
    narrow: Callable[[Array], Array],
    distance: int,
    shifts: tuple[int, int],
    calc: Calculator,
    op: Any,
    a: Tensor,
    b: Tensor,
    *rest: Any,
) -> Any:
    """Products `distance` apart share a 16-bit lane. `shifts` make an operand's codes unsigned."""
    eight_bits = a.dtype.is_quantized and a.dtype.itemsize == 1 and not a.dtype.is_fp8
    if not eight_bits or rest[-1].size * a.shape[-1] > _MOST_PRODUCTS:
        return None
    x = np.atleast_2d(a.array).astype(np.int32) + shifts[0]
    y = (b.array if len(b.shape) > 1 else b.array[:, None]).astype(np.int32) + shifts[1]
    terms = np.moveaxis(x[..., None] * y[..., None, :, :], -2, 0)
    first = np.flatnonzero(np.arange(len(terms) - distance) // distance % 2 == 0)
    pairs = terms[first] + terms[first + distance]
    error = (narrow(pairs) - pairs).sum(0).reshape(rest[-1].shape)
    return _with_sums_off_by(error, calc, op, a, b, *rest)


def _lacks_constant_term(calc: Calculator, op: Any, a: Tensor, b: Tensor, *rest: Any) -> Any:
    """Convolution's form of this changes the bias, which does not do for a float output."""
    zeros = (np.broadcast_to(t.spec.along_channels(t.zero_point), t.shape) for t in (a, b))
    return _with_sums_off_by(-np.matmul(*zeros), calc, op, a, b, *rest)


def _with_sums_off_by(
    error: Array, calc: Calculator, op: Any, a: Tensor, b: Tensor, *rest: Any
) -> Any:
    if not error.any():
        return None

    def by_column(vector: Array) -> Array:
        return vector if len(b.shape) > 1 else vector.reshape(())

    tensors = (a, b, *rest)
    return dot_products(
        calc, lambda x, y: x @ y + error, a.shape[-1], tensors, op.activation, by_column
    )


_CHANGES = {
    "drops the last term of K": partial(_stopping_at, None),
    "drops the terms after the last whole step of K": [
        partial(_stopping_at, step)
        for step in (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
    ],
    "leaves out a's scale": partial(_without_a_scale, 0),
    "leaves out b's scale": partial(_without_a_scale, 1),
    "does not scale the terms after the last whole block of K": [
        partial(_last_block_unscaled, step, lost)
        for step in (32, 64, 128, 256, 512)
        for lost in ("ab", "b")
    ],
    "adds a float bias before it applies the scales": _scales_the_bias,
    "reads b as if it were stored transposed": _reads_transposed,
    "reads one operand's first matrix for the whole batch": [
        partial(_repeats_the_first_matrix, index) for index in (0, 1)
    ],
}
KNOWN_BUGS = on_other_arguments(matmul, _CHANGES | products.CHANGES) | {
    products.LACKS_CONSTANT_TERM: [_lacks_constant_term],
    "adds pairs of products in 16 bits, where they wrap": [
        partial(_in_16_bit_pairs, lambda sums: sums.astype(np.int16), distance, (0, 0))
        for distance in (1, 2, 4, 8, 16)
    ],
    "adds pairs of products in 16 bits, where they saturate": [
        partial(_in_16_bit_pairs, lambda sums: sums.clip(-(2**15), 2**15 - 1), 1, shifts)
        for shifts in ((0, 0), (128, 0), (0, 128))
    ],
}
