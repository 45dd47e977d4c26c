"""Matrix products whose weights have a block type.

A kernel may dequantize the weights first. It may also sum each block's products with the codes, and
apply the scales and the zero point to that sum. The bounds admit both.
"""

import attrs
import numpy as np

from kernelproof.dtypes import BLOCK, Array, DType
from kernelproof.reference.bounds.blocks import factors_of
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.formats import F16, F32
from kernelproof.reference.bounds.interval import Interval
from kernelproof.tensors import Tensor

_SCALINGS = 2  # roundings beside those of the sum, one for each tensor's scale
_LARGEST_CODE = 127  # a quantizer gives it to the largest magnitude in a block


def block_products(calc: Calculator, a: Tensor, b: Tensor, bias: Interval | None) -> Interval:
    """`a @ b + bias`, before any activation and the last rounding."""
    x, terms = calc.load(a), a.shape[-1] + _SCALINGS
    if calc.arithmetic.quantize_activations and not a.dtype.is_block:
        x = _as_quantized(calc, x)
    total = calc.dot_by(np.matmul, x, b, terms, bias)
    if not a.shape[-1]:
        return total
    sizes, factors = _in_blocks(np.nan_to_num(x.magnitude, posinf=0)).sum(-1), np.abs(factors_of(b))
    if zero := b.dtype.block_format.zero_point:
        total = _with_zero_point_apart(calc, total, sizes, 2 * zero * factors, terms)
    return _with_scales_apart(calc, total, a, b, sizes, factors)


def _in_blocks(values: Array) -> Array:
    return values.reshape(*values.shape[:-1], values.shape[-1] // BLOCK, BLOCK)


def _as_quantized(calc: Calculator, x: Interval) -> Interval:
    """Each value may move by half a step of its block, whose scale is then rounded to F16."""
    sizes = _in_blocks(np.abs(x.exact))
    step = sizes.max(-1, keepdims=True, initial=0) / _LARGEST_CODE
    # The scale is rounded to F16, and the inverse that gives the codes may be that of either.
    rounding = 2 * F16.ulp(step)
    if F16.name in calc.arithmetic.flushed:
        rounding = np.where(step < F16.smallest_normal, step + rounding, rounding)
    codes = np.where(sizes > 0, np.ceil(sizes / step), 0)
    error = np.minimum(sizes, step / 2) + codes * rounding
    undefined = np.broadcast_to(~(step <= F16.largest), sizes.shape).reshape(x.shape)
    return x.widened(np.nan_to_num(error, posinf=0).reshape(x.shape)).freed(undefined)


def _with_zero_point_apart(
    calc: Calculator, total: Interval, sizes: Array, offsets: Array, terms: int
) -> Interval:
    """In `sum(x * code) - 8 * sum(x)` the terms are larger than the products, and so the errors."""
    offsets = np.nan_to_num(offsets, posinf=0)
    larger = calc.accumulator.dot_by(np.matmul, calc.exact(sizes), calc.exact(offsets), terms)
    error = np.nan_to_num(larger.hi - larger.exact, posinf=0)
    noise = total.noise and attrs.evolve(total.noise, step=total.noise.step + error / terms)
    # An infinite activation meets itself in the difference.
    nan = total.nan | np.isinf(total.exact)
    return attrs.evolve(total.widened(error), nan=nan, noise=noise)


def _with_scales_apart(
    calc: Calculator, total: Interval, a: Tensor, b: Tensor, sizes: Array, factors: Array
) -> Interval:
    """A product of only some of the factors may overflow or underflow where the whole does not."""
    # Each factor counts as 1 at least, so these are as large as any of the partial products.
    weights = np.fmax(factors, 1) * _reach(b.dtype)
    if a.dtype.is_block:
        peaks = np.fmax(np.abs(factors_of(a)), 1) * BLOCK * _reach(a.dtype)
    else:
        peaks = np.fmax(sizes, 1)
    # Not in a narrower accumulator, where sums of unscaled codes would overflow on usual values.
    overflows = np.matmul(peaks, weights) > F32.largest
    format = F16 if calc.arithmetic.accumulate == DType.F16 else F32
    least = format.smallest_normal if format.name in calc.arithmetic.flushed else format.smallest
    lost = least * np.matmul((sizes > 0) * (peaks if a.dtype.is_block else BLOCK), weights)
    lost = np.nan_to_num(lost, posinf=0)
    noise = total.noise and attrs.evolve(total.noise, other_error=total.noise.other_error + lost)
    return attrs.evolve(total.widened(lost), noise=noise).freed(overflows)


def _reach(dtype: DType) -> float:
    """The largest factor that a code may become: it may lack its zero point, or be doubled."""
    return 2 * max(map(abs, dtype.block_format.levels))
