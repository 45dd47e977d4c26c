from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.ops.pooling import Pooling
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.ops.activation import activated
from kernelproof.reference.ops.windows import as_layout, as_nchw, windows
from kernelproof.tensors import Tensor, TensorSpec


def pooling(
    calc: Calculator, op: Pooling, image: Tensor, output: TensorSpec, *indices: TensorSpec
) -> tuple[Expected, ...]:
    if op.kind != "max":
        return (mean_pooling(calc, op, image, output, divisors(op, image)),)
    values = _max_pooling(calc, op, image, output)
    return (values, _first_maximum(calc, op, image)) if indices else (values,)


def _windows(op: Pooling, array: Array, fill: Any) -> Array:
    nchw = as_nchw(array, op.layout)
    size = nchw.shape[2:]
    return windows(nchw, op.output_extent(*size), op.window(*size), op.stride, op.pad, fill=fill)


def reduced(op: Pooling, function: np.ufunc, fill: Any, array: Array) -> Array:
    folded = function.reduce(_windows(op, array, fill), axis=(-2, -1), initial=fill)
    return as_layout(folded, op.layout)


def divisors(op: Pooling, image: Tensor) -> Array:
    """The cells that each window counts: never those that overhang the padding."""
    size = as_nchw(image.array, op.layout).shape[2:]
    counts = []
    for axis, (before, after) in enumerate((op.pad[:2], op.pad[2:])):
        starts = np.arange(op.output_extent(*size)[axis]) * op.stride[axis] - before
        first, end = (0, size[axis]) if op.exclude_padding else (-before, size[axis] + after)
        counts.append(np.minimum(starts + op.window(*size)[axis], end) - np.maximum(starts, first))
    return as_layout(np.outer(*counts)[None, None].astype(np.float64), op.layout)


def mean_pooling(
    calc: Calculator, op: Pooling, image: Tensor, output: TensorSpec, divisor: Array
) -> Expected:
    wide = calc.accumulator
    terms = calc.load(image) if op.kind == "avg" else wide.square(calc.load(image))
    # Two roundings more than the sum's, for a kernel that scales each term by a reciprocal.
    total = calc.sum_by(partial(reduced, op, np.add, 0), terms, divisor + 1)
    mean = wide.div(total, divisor)
    if op.kind == "l2":
        mean = wide.sqrt(mean.between(np.maximum(mean.lo, 0), mean.hi))
    result = activated(calc, op.activation, mean)
    return calc.store(result, output, integer_scales=(image.scale / divisor,))


def _max_pooling(calc: Calculator, op: Pooling, image: Tensor, output: TensorSpec) -> Expected:
    if image.dtype.is_float:
        largest = calc.max_by(partial(reduced, op), image)
        return calc.store(activated(calc, op.activation, largest), output)
    codes = reduced(op, np.maximum, image.dtype.limits[0], image.array)
    if op.activation is None and output.quantization == image.spec.quantization:
        return calc.copy(codes, output.dtype)
    largest = calc.load(Tensor.of(codes, image.spec))
    return calc.store(activated(calc, op.activation, largest), output, operands=(codes,))


def _first_maximum(calc: Calculator, op: Pooling, image: Tensor) -> Expected:
    values = image.array.astype(np.float64) if image.dtype.is_float else image.array
    item = np.arange(np.prod(image.shape[1:])).reshape(1, *image.shape[1:])
    cells, places = _windows(op, values, 0), _windows(op, item, -1)

    def place(extreme: np.ufunc, start: int, marked: Array) -> Array:
        # Row order within a window is also the order of flat positions, in either layout.
        found = np.where(marked & (places >= 0), places, start)
        return as_layout(extreme.reduce(found, axis=(-2, -1), initial=start), op.layout)

    lowest = -np.inf if image.dtype.is_float else image.dtype.limits[0]
    largest = reduced(op, np.fmax, lowest, values)
    first = place(np.minimum, item.size, cells == as_nchw(largest, op.layout)[..., None, None])
    undefined: Any = False
    if image.dtype in calc.arithmetic.flushed:
        normal = FORMATS[image.dtype].smallest_normal
        subnormal = reduced(op, np.logical_or, False, (values != 0) & (np.abs(values) < normal))
        undefined = (np.abs(largest) < normal) & subnormal
    ignoring = Expected(DType.U32, first.astype(np.uint32), free=undefined)
    if not (image.dtype.is_float and np.isnan(values).any()):
        return ignoring
    first_nan = place(np.minimum, item.size, np.isnan(cells))
    last_nan = place(np.maximum, -1, np.isnan(cells))
    has_nan = last_nan >= 0
    lo, hi = np.where(has_nan, first_nan, first), np.where(has_nan, last_nan, first)
    propagating = Expected(DType.U32, lo.astype(np.uint32), lo, hi, free=undefined)
    if calc.arithmetic.nan == "propagate":
        return propagating
    # Where nothing else beats its start value, a kernel that ignores NaN finds no place.
    unfound = has_nan & ((largest == lowest) | calc.arithmetic.glsl)
    alternatives = (propagating,) if calc.arithmetic.nan == "any" else ()
    return attrs.evolve(ignoring, free=undefined | unfound, alternatives=alternatives)
