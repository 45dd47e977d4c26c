"""Dot products of FP8 tensors."""

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.dots import Product
from kernelproof.reference.bounds.formats import F32, FORMATS, gamma
from kernelproof.reference.bounds.fp8 import fp22_error
from kernelproof.reference.bounds.interval import Interval
from kernelproof.tensors import Tensor


def sums_of_codes(
    calc: Calculator, product: Product, terms: int, factors: tuple[Tensor, Tensor], bias: Array
) -> Interval:
    """The sums before the scales are applied. The bias is in the same units.

    The bound also holds where a kernel scales the factors or some partial sums instead.
    """
    x, weights = (_codes(calc, factor) for factor in factors)
    addend = _scaled_elsewhere(Interval.point(bias)) if bias.any() else None
    sums = calc.accumulator.dot_by(product, x, weights, terms, addend)
    cut_off = fp22_error(product, factors, terms, calc.arithmetic, scaled=False)
    return sums if cut_off is None else sums.widened(cut_off)


def _codes(calc: Calculator, tensor: Tensor) -> Interval:
    format = FORMATS[tensor.dtype]
    codes = Interval.point(tensor.array.astype(np.float64), format)
    is_flushed = tensor.dtype in calc.arithmetic.flushed
    return _scaled_elsewhere(codes.flushed(format.smallest_normal) if is_flushed else codes)


def _scaled_elsewhere(x: Interval) -> Interval:
    """With the roundings of a product with a scale, or of a quotient by one."""
    return x.widened(gamma(2, F32.unit_roundoff) * np.abs(x.exact))
