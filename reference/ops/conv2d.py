import math
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.conv2d import Conv2d
from kernelproof.ops.window import from_nchw
from kernelproof.parameters import Pair
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.ops.products import products
from kernelproof.reference.ops.windows import as_layout, as_nchw, windows
from kernelproof.tensors import Tensor


def conv2d(calc: Calculator, op: Conv2d, image: Tensor, weights: Tensor, *rest: Any) -> Expected:
    def by_channel(vector: Array) -> Array:
        return vector.reshape(-1, 1, 1) if op.layout == "NCHW" else vector

    if image.zero_point and any(op.pad) and calc.arithmetic.quantized_pad == "code_0":
        widths = from_nchw([(0, 0), (0, 0), op.pad[:2], op.pad[2:]], op.layout)
        op, image = op.replace(pad=0), Tensor.of(np.pad(image.array, widths), image.spec)
    terms, tensors = op.terms(image.spec, weights.spec), (image, weights, *rest)
    expected = products(calc, partial(correlated, op), terms, tensors, op.activation, by_channel)
    if not (any(op.pad) and image.dtype.is_float):
        return expected
    # A kernel may skip the padding or multiply by it, and zero times infinity is NaN.
    narrowest = FORMATS[calc.arithmetic.multiply or image.dtype]
    wild = ~np.isfinite(narrowest.round(weights.array.astype(np.float64)))
    if not wild.any():
        return expected
    on_padding = correlated(op, np.zeros(image.shape), wild.astype(np.float64), padding=1) > 0
    return attrs.evolve(expected, free=expected.free | on_padding)


def correlated(op: Conv2d, image: Array, weights: Array, padding: float = 0) -> Array:
    image, weights = as_nchw(image, op.layout), as_nchw(weights, op.layout)
    batch, (filters, depth, height, width) = len(image), weights.shape
    kernel = Pair(height, width)
    positions = op.output_extent(image.shape[2], image.shape[3], kernel)
    taps = windows(image, positions, kernel, op.stride, op.pad, op.dilation, padding)
    places, per_group = math.prod(positions), filters // op.groups
    total = np.zeros((batch, op.groups, per_group, places), image.dtype)
    for row in range(height):  # a row of the kernel at a time keeps the patches small
        patches = np.moveaxis(taps[..., row, :], -1, 2)  # N, C, KW, OH, OW
        factors = weights[:, :, row].reshape(op.groups, per_group, depth * width)
        total += factors @ patches.reshape(batch, op.groups, depth * width, places)
    return as_layout(total.reshape(batch, filters, *positions), op.layout)
