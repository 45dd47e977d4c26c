"""im2col as a gather, with indices that depend on shapes alone."""

import math
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.window import span, to_nchw
from kernelproof.tensors import Shape


def patch_index(op: Any, padded: Shape) -> tuple[Shape, Array]:
    """A padded image's shape in three axes, and the indices along the second that give im2col."""
    batch, channels, height, width = to_nchw(padded, op.layout)
    reach = tuple(map(span, op.kernel, op.dilation))
    cells = np.arange(height * width).reshape(height, width)
    every = np.lib.stride_tricks.sliding_window_view(cells, reach)
    steps = tuple(slice(None, None, step) for step in (*op.stride, *op.dilation))
    taps = every[steps].reshape(-1, 1, math.prod(op.kernel))
    if op.layout == "NHWC":
        return (batch, cells.size, channels), taps.flatten()
    if op.name == "depthwise_im2col":
        return (batch * channels, cells.size, 1), np.tile(taps.ravel(), op.depth_multiplier)
    planes = np.arange(channels // op.groups)[:, None] * cells.size
    return (batch * op.groups, planes.size * cells.size, 1), (taps + planes).ravel()
