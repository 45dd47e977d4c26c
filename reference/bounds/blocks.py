"""The real values of a block type as a kernel may see them."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from kernelproof import blocks
from kernelproof.dtypes import BLOCK, Array
from kernelproof.reference.bounds.formats import F16, F32
from kernelproof.reference.bounds.interval import Interval
from kernelproof.tensors import Tensor

if TYPE_CHECKING:
    from kernelproof.reference.bounds.calculator import Calculator


def factors_of(tensor: Tensor) -> Array:
    """The scale of each block. The blocks lie along the same axis as the tensor's values do."""
    scales = blocks.split(tensor.array, tensor.dtype)[1]
    return np.moveaxis(blocks.factors_of(scales), -1, tensor.spec.block_axis)


def loaded(calc: "Calculator", tensor: Tensor) -> Interval:
    """F32 holds each value exactly. In a narrower type, the scale and the product are rounded."""
    codes, scales = blocks.split(tensor.array, tensor.dtype)
    levels, factors = blocks.levels_of(codes, tensor.dtype), blocks.factors_of(scales)

    def where(marked: Array) -> Array:
        return np.repeat(marked, BLOCK, axis=-1)

    values = Interval.point(blocks.scaled(levels, factors))
    if calc.narrowest.precision < F32.precision:
        values = calc.mul(calc.exact(levels), where(factors))
    is_exponent = scales.dtype == np.uint8
    format = F32 if is_exponent else F16
    if format.name in calc.arithmetic.flushed:
        # ggml halves an E8M0 scale, so that the levels become whole numbers.
        tiny = (factors != 0) & (np.abs(factors) < format.smallest_normal * (1 + is_exponent))
        values = values.joined(Interval.point(0.0), where(tiny)) if tiny.any() else values
    if (beyond := np.abs(factors) > format.largest).any():
        # The E8M0 byte 255 is NaN to OCP and 2^128 to ggml. An infinite F16 scale gives NaN to a
        # kernel that scales the zero point by itself.
        marked = where(beyond)
        values = values.freed(marked) if is_exponent else attrs.evolve(values, nan=marked)
    axis = tensor.spec.block_axis
    return values if axis == -1 else values.moved(lambda array: np.moveaxis(array, -1, axis))
