from typing import Any

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.ops.reduce import Reduce
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.indices import Places, of_the_largest
from kernelproof.reference.bounds.interval import Interval, where
from kernelproof.tensors import Tensor, TensorSpec


def reduce(calc: Calculator, op: Reduce, x: Tensor, output: TensorSpec) -> Expected:
    if op.gives_indices:
        return places(calc.arithmetic, op, x, output)
    if x.dtype.is_integer:
        return calc.copy(_of_integers(op, x), x.dtype)
    step: Any = {"sum": _sum, "mean": Calculator.mean, "max": Calculator.max, "min": Calculator.min}
    return calc.store(step[op.kind](calc, calc.load(x), op.axis, op.keepdims), output)


def _sum(calc: Calculator, x: Interval, axis: int, keepdims: bool) -> Interval:
    """Whole numbers add up without rounding, for as long as the accumulator holds every one.

    On them a sum of any length is checked exactly, where the usual bound grows with its square.
    """
    total = calc.sum(x, axis, keepdims)
    is_whole = ((x.lo == x.hi) & (x.exact == np.rint(x.exact))).all(axis, keepdims=keepdims)
    fits = np.abs(x.exact).sum(axis, keepdims=keepdims) <= 2**calc.accumulator.narrowest.precision
    return where(is_whole & fits, calc.exact(total.exact), total)


def _of_integers(op: Reduce, x: Tensor) -> Array:
    least, greatest = x.dtype.limits
    if op.kind == "sum":
        return np.asarray(np.sum(x.array, op.axis, x.array.dtype, keepdims=op.keepdims))
    fold, start = (np.max, least) if op.kind == "max" else (np.min, greatest)
    return np.asarray(fold(x.array, op.axis, keepdims=op.keepdims, initial=start))


def places(arithmetic: Arithmetic, op: Reduce, x: Tensor, output: TensorSpec) -> Places:
    lines = np.moveaxis(x.array, op.axis, -1).reshape(*output.shape, x.shape[op.axis])
    if not x.dtype.is_float:  # ~ reverses the order of integers, and cannot overflow
        legal = of_the_largest(~lines if op.kind == "argmin" else lines, arithmetic)
        return Places.marked(legal, output.dtype)
    values = lines.astype(np.float64) * (-1 if op.kind == "argmin" else 1)
    if arithmetic.max_start == "lowest":
        values = np.maximum(values, x.dtype.limits[0])
    legal = of_the_largest(values, arithmetic)
    if x.dtype in arithmetic.flushed:
        is_subnormal = np.abs(values) < float(x.dtype.finfo.smallest_normal)
        legal = legal | of_the_largest(np.where(is_subnormal, 0, values), arithmetic)
    return Places.marked(legal, output.dtype)
