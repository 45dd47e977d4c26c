"""Sliding windows over the last two axes of an array."""

from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.window import span
from kernelproof.parameters import UNIT, Pad, Pair


def windows(
    image: Array,
    positions: Pair,
    kernel: Pair,
    stride: Pair,
    pad: Pad,
    dilation: Pair = UNIT,
    fill: Any = 0,
) -> Array:
    """A view of shape (..., OH, OW, KH, KW), in which cells outside the image hold `fill`."""
    *outer, height, width = image.shape
    rows = (positions.height - 1) * stride.height + span(kernel.height, dilation.height)
    columns = (positions.width - 1) * stride.width + span(kernel.width, dilation.width)
    shape = (*outer, max(rows, pad.top + height), max(columns, pad.left + width))
    padded = np.full(shape, fill, image.dtype)
    padded[..., pad.top : pad.top + height, pad.left : pad.left + width] = image
    *outer_steps, down, across = padded.strides
    steps = (
        *outer_steps,
        *(down * stride.height, across * stride.width),
        *(down * dilation.height, across * dilation.width),
    )
    return np.ndarray((*outer, *positions, *kernel), image.dtype, padded.view(np.uint8), 0, steps)


def as_nchw(image: Array, layout: str) -> Array:
    return image if layout == "NCHW" else image.transpose(0, 3, 1, 2)


def as_layout(nchw: Array, layout: str) -> Array:
    return nchw if layout == "NCHW" else nchw.transpose(0, 2, 3, 1)
