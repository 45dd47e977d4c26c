from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.softmax import softmax
from kernelproof.tensors import Tensor, TensorSpec


def _nan_at(right: Any, nan: Array, inexact: Array) -> Any:
    lo, hi = np.where(inexact, 0, np.asarray(right.lo)), np.where(inexact, 1, np.asarray(right.hi))
    value, lo, hi = (np.where(nan, np.nan, end) for end in (right.value.astype(float), lo, hi))
    return attrs.evolve(right, value=value.astype(right.value.dtype), lo=lo, hi=hi, nan=nan)


def _shifted(by_maximum: bool, calc: Calculator, op: Any, x: Tensor, output: TensorSpec) -> Any:
    """Right, except in the lines whose exponentials leave the range of F32."""
    if not output.dtype.is_float:
        return None
    logits = x.array.astype(np.float32)
    powers = np.exp(logits - logits.max() if by_maximum else logits)
    total = powers.sum(op.axis, keepdims=True)
    troubled = (total < 2.0**-24) | ~np.isfinite(total)
    return _nan_at(softmax(calc, op, x, output), np.isnan(powers / total), troubled)


def _stumbles_over_a_mask(calc: Calculator, op: Any, x: Tensor, output: TensorSpec) -> Any:
    first = np.isneginf(x.array.astype(float).take([0], op.axis))
    return _nan_at(softmax(calc, op, x, output), first, first) if first.any() else None


def _stumbles_over_a_block(
    length: int, calc: Calculator, op: Any, x: Tensor, output: TensorSpec
) -> Any:
    if not x.size or x.shape[op.axis] <= length:
        return None
    masked, starts = np.isneginf(x.array.astype(float)), np.arange(0, x.shape[op.axis], length)
    lines: Any = np.logical_and.reduceat(masked, starts, op.axis).any(op.axis, keepdims=True)
    return _nan_at(softmax(calc, op, x, output), lines, lines) if lines.any() else None


KNOWN_BUGS = {
    "does not subtract the maximum": partial(_shifted, False),
    "subtracts the whole tensor's maximum, not each line's": partial(_shifted, True),
    "takes exp(-inf - -inf) where a line starts with a mask": _stumbles_over_a_mask,
    "takes exp(-inf - -inf) where a whole block of a line is masked": [
        partial(_stumbles_over_a_block, 2**power) for power in range(2, 14)
    ],
    "works along the last axis": lambda calc, op, x, out: softmax(
        calc, op.replace(axis=-1), x, out
    ),
}
