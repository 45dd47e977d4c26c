"""The geometry of a window that slides over an image."""

from collections.abc import Sequence
from typing import TypeVar

from kernelproof.errors import require
from kernelproof.ops.parameters import Pad, Pair
from kernelproof.tensors import TensorSpec

T = TypeVar("T")


def to_nchw(axes: Sequence[T], layout: str) -> tuple[T, ...]:
    """Four per-axis values (a shape, strides) as batch, channels, height, width."""
    return tuple(axes) if layout == "NCHW" else (axes[0], axes[3], axes[1], axes[2])


def from_nchw(axes: Sequence[T], layout: str) -> tuple[T, ...]:
    return tuple(axes) if layout == "NCHW" else (axes[0], axes[2], axes[3], axes[1])


def image_shape(image: TensorSpec, layout: str) -> tuple[int, ...]:
    """Batch, channels, height and width of an op's input."""
    require(len(image.shape) == 4, f"the input must have 4 axes, {layout}", shape=image.shape)
    shape = to_nchw(image.shape, layout)
    require(min(shape[2:]) > 0, "height and width must be at least 1", shape=image.shape)
    return shape


def span(kernel: int, dilation: int) -> int:
    """How many cells lie from a window's first tap to its last."""
    return dilation * (kernel - 1) + 1


def window_positions(
    size: Pair, kernel: Pair, stride: Pair, pad: Pad, dilation: Pair, ceil_mode: bool
) -> Pair:
    """How many windows fit down and across an image."""
    counts = []
    for axis, (before, after) in enumerate((pad[:2], pad[2:])):
        room = size[axis] + before + after - span(kernel[axis], dilation[axis])
        count = room // stride[axis] + 1
        if ceil_mode and room % stride[axis] and count * stride[axis] - before < size[axis]:
            count += 1
        if count < 1:
            require(
                False,
                "the dilated kernel is larger than the padded input",
                kernel=tuple(kernel),
                dilation=tuple(dilation),
                input=tuple(size),
                pad=tuple(pad),
            )
        counts.append(count)
    return Pair(*counts)
