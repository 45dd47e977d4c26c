import math
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.ops.pooling import Pooling
from kernelproof.parameters import NO_PAD, Pad
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.ops.activation import activated
from kernelproof.reference.ops.windows import as_layout, as_nchw, windows
from kernelproof.tensors import Tensor, TensorSpec

_MANY_WINDOWS = 256  # from here on it is quicker to take one cell of all windows at a time


def pooling(
    calc: Calculator, op: Pooling, image: Tensor, output: TensorSpec, *indices: TensorSpec
) -> tuple[Expected, ...]:
    if op.kind != "max":
        return (mean_pooling(calc, op, image, output, divisors(calc, op, image)),)
    values = _max_pooling(calc, op, image, output)
    return (values, _first_maximum(calc, op, image)) if indices else (values,)


def _windows(op: Pooling, array: Array, fill: Any) -> Array:
    nchw = as_nchw(array, op.layout)
    size = nchw.shape[2:]
    return windows(nchw, op.output_extent(*size), op.window(*size), op.stride, op.pad, fill=fill)


def reduced(op: Pooling, function: np.ufunc, fill: Any, array: Array) -> Array:
    cells = _windows(op, array, fill)
    if math.prod(cells.shape[:-2]) < _MANY_WINDOWS:
        return as_layout(function.reduce(cells, axis=(-2, -1), initial=fill), op.layout)
    folded = np.full(cells.shape[:-2], fill, array.dtype)
    for row, column in np.ndindex(cells.shape[-2:]):
        function(folded, cells[..., row, column], out=folded)
    return as_layout(folded, op.layout)


def cells_within(op: Pooling, image: Tensor, pad: Pad) -> Array:
    """How many cells of each window lie in the image with this much around it."""
    size = as_nchw(image.array, op.layout).shape[2:]
    counts = []
    for axis, (before, after) in enumerate((pad[:2], pad[2:])):
        starts = np.arange(op.output_extent(*size)[axis]) * op.stride[axis] - op.pad[2 * axis]
        ends = np.minimum(starts + op.window(*size)[axis], size[axis] + after)
        counts.append(np.maximum(ends - np.maximum(starts, -before), 0))
    return as_layout(np.outer(*counts)[None, None].astype(np.float64), op.layout)


def divisors(calc: Calculator, op: Pooling, image: Tensor) -> Array:
    if op.exclude_padding:
        return cells_within(op, image, NO_PAD)
    if calc.arithmetic.divisor == "window":
        return np.array(float(math.prod(op.window(*as_nchw(image.array, op.layout).shape[2:]))))
    return cells_within(op, image, op.pad)


def mean_pooling(
    calc: Calculator, op: Pooling, image: Tensor, output: TensorSpec, counted: Array
) -> Expected:
    wide, divisor = calc.accumulator, np.maximum(counted, 1)
    terms = calc.load(image) if op.kind == "avg" else wide.square(calc.load(image))
    # Two roundings more than the sum's, for a kernel that scales each term by a reciprocal.
    total = calc.sum_by(partial(reduced, op, np.add, 0), terms, divisor + 1)
    if image.zero_point and calc.arithmetic.quantized_pad == "code_0":
        padding = counted - cells_within(op, image, NO_PAD)
        total = wide.add(total, _sum_of_code_0(calc, op, image, padding))
    mean = wide.div(total, divisor)
    if op.kind == "l2":
        mean = wide.sqrt(mean.between(np.maximum(mean.lo, 0), mean.hi))
    if not counted.all():
        mean = mean.freed(np.broadcast_to(counted == 0, mean.shape))
    scales = (image.scale / divisor,)
    if image.dtype.is_quantized and calc.arithmetic.round_before_requantizing:
        codes = calc.store(mean, image.spec.with_shape(output.shape), integer_scales=scales)
        return _requantized(calc, op, codes, image.spec, output)
    return calc.store(activated(calc, op.activation, mean), output, integer_scales=scales)


def _sum_of_code_0(calc: Calculator, op: Pooling, image: Tensor, cells: Array) -> Interval:
    if op.kind == "avg":
        return calc.rescaled(np.zeros_like(cells), -image.zero_point * cells, image.scale)
    real = calc.rescaled(np.zeros_like(cells), -image.zero_point, image.scale)
    return calc.accumulator.mul(calc.accumulator.square(real), cells)


def _requantized(
    calc: Calculator, op: Pooling, codes: Expected, given: TensorSpec, output: TensorSpec
) -> Expected:
    """Near a tie the first rounding has two results, and no output between theirs is legal."""
    if op.activation is None and output.quantization == given.quantization:
        return codes

    def stored(*ends: Any) -> Expected:
        lo, hi = (calc.load(Tensor.of(end.astype(given.dtype.storage), given)) for end in ends)
        real = lo.joined(hi).freed(codes.free)
        return calc.store(activated(calc, op.activation, real), output, integer_scales=scales)

    assert codes.lo is not None
    assert codes.hi is not None
    scales, below_the_highest = (given.scale,), np.maximum(codes.lo, codes.hi - 1)
    others = stored(codes.lo, below_the_highest), stored(codes.hi, codes.hi)
    return attrs.evolve(stored(codes.value, codes.value), alternatives=others)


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
    undefined = cells_within(op, image, NO_PAD) == 0
    if image.dtype.is_float and calc.arithmetic.max_start == "lowest":
        # No cell beats the start value there, and one of -inf does not even equal it.
        has_infinity = reduced(op, np.logical_or, False, values == -np.inf)
        undefined = undefined | has_infinity & (largest <= image.dtype.limits[0])
    if image.dtype in calc.arithmetic.flushed:
        normal = FORMATS[image.dtype].smallest_normal
        subnormal = reduced(op, np.logical_or, False, (values != 0) & (np.abs(values) < normal))
        undefined = undefined | (np.abs(largest) < normal) & subnormal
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
