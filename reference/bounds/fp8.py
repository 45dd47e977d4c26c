"""Conversion to the FP8 types, and the reduced accumulation of Hopper's FP8 matrix units."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.dots import Product
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, FORMATS, gamma
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.bounds.rounding import rounded
from kernelproof.tensors import Tensor, TensorSpec

_FP22_FRACTION_BITS = 13
_PRODUCTS_IN_A_STEP = 32


def stored(
    result: Interval,
    output: TensorSpec,
    arithmetic: Arithmetic,
    operands: tuple[Array, ...],
    saturate: bool,
) -> Expected:
    """`result / scale`, rounded to nearest even. Only an inexact quotient leaves a tie open."""
    scale = output.along_channels(output.scale)
    exact, lo, hi = (np.asarray(end / scale) for end in (result.exact, result.lo, result.hi))
    codes = Interval(exact, lo, hi, result.nan, result.free)
    is_exact = (np.frexp(scale)[0] == 0.5) & (F32.round(result.exact) == result.exact)
    # A conversion to F32, and a division or a product with the rounded reciprocal.
    codes = codes.widened(np.where(is_exact, 0, gamma(4, F32.unit_roundoff) * codes.magnitude))
    if saturate:
        exact, lo, hi = (np.clip(e, *output.dtype.limits) for e in (exact, codes.lo, codes.hi))
        codes = Interval(exact, lo, hi, codes.nan, codes.free)
    is_consistent = arithmetic.consistent_ties and not arithmetic.tolerance
    return attrs.evolve(rounded(codes, output.dtype, arithmetic), operands=operands * is_consistent)


def fp22_error(
    product: Product, factors: Sequence[Any], terms: int, arithmetic: Arithmetic, scaled: bool
) -> Any:
    """The most that sums of two FP8 tensors' products lose in FP22; else None.

    One step adds 32 products to the sum. It lines them all up with the largest, and cuts each off
    13 bits below that one's leading bit, as it does the new sum. Cutting never enlarges a term,
    so the errors do not compound. The error is in real values if `scaled`, and else in codes.
    """
    are_fp8 = all(isinstance(factor, Tensor) and factor.dtype.is_fp8 for factor in factors)
    if not (are_fp8 and arithmetic.fp8_accumulate):
        return None
    sizes = [np.abs(np.nan_to_num(t.array.astype(np.float64), posinf=0, neginf=0)) for t in factors]
    # A subnormal factor is lined up by the exponent of the least normal value.
    least = [FORMATS[tensor.dtype].smallest_normal for tensor in factors]
    raised = [np.where(s > 0, np.maximum(s, n), 0) for s, n in zip(sizes, least, strict=True)]
    magnitude = product(*raised)
    run = min(arithmetic.promote_every or terms, terms)
    most = run + 2 * math.ceil(run / _PRODUCTS_IN_A_STEP)
    cuts = np.minimum(most, 3 * product(*map(np.sign, sizes)))  # a zero is not cut
    if all(np.array_equal(size, np.rint(size)) for size in sizes):
        cuts = np.where(magnitude < 2.0 ** (_FP22_FRACTION_BITS + 1), 0, cuts)
    if scaled:
        scales = (tensor.spec.along_channels(tensor.scale) for tensor in factors)
        magnitude = product(*map(np.multiply, raised, scales))
    return cuts * 2.0**-_FP22_FRACTION_BITS * magnitude
