"""The geometry of a window that slides over an image."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.errors import require
from kernelproof.op import Halves, Op
from kernelproof.parameters import Pad, Pair, flag
from kernelproof.signature import Names
from kernelproof.tensors import TensorSpec

T = TypeVar("T")
BORDER = "on the border, where windows reach past the image"


def to_nchw(axes: Sequence[T], layout: str) -> tuple[T, ...]:
    """Four per-axis values (a shape, strides) as batch, channels, height, width."""
    return tuple(axes) if layout == "NCHW" else (axes[0], axes[3], axes[1], axes[2])


def from_nchw(axes: Sequence[T], layout: str) -> tuple[T, ...]:
    return tuple(axes) if layout == "NCHW" else (axes[0], axes[2], axes[3], axes[1])


def as_ceil_mode(value: bool | str) -> bool | str:
    """With "all", a last window that starts past the input is kept too."""
    return "all" if str(value).lower() == "all" else flag("ceil_mode", value)


def span(kernel: int, dilation: int) -> int:
    """How many cells lie from a window's first tap to its last."""
    return dilation * (kernel - 1) + 1


def window_positions(
    size: Pair, kernel: Pair, stride: Pair, pad: Pad, dilation: Pair, ceil_mode: bool | str
) -> Pair:
    """How many windows fit down and across an image."""
    require(min(size) > 0, "height and width must be at least 1", size=tuple(size))
    counts = []
    for axis, (before, after) in enumerate((pad[:2], pad[2:])):
        room = size[axis] + before + after - span(kernel[axis], dilation[axis])
        count = room // stride[axis] + 1
        starts_inside = count * stride[axis] - before < size[axis]
        if ceil_mode and room % stride[axis] and (starts_inside or ceil_mode == "all"):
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


class WindowOp(Op):
    """An op whose windows slide over its first input, an image."""

    __slots__ = ()
    name: ClassVar[str] = ""
    inputs: ClassVar[Any] = {"image": "n c h w"}
    computed_axes: ClassVar[Any] = {
        "oh": lambda op, h, w: op.output_extent(h, w).height,
        "ow": lambda op, h, w: op.output_extent(h, w).width,
    }
    # Each is a parameter or a constant of the subclass.
    layout: Any
    stride: Any
    pad: Any
    dilation: Any
    ceil_mode: Any

    def window_of(self, *inputs: TensorSpec) -> Pair:
        """The window's height and width."""
        raise NotImplementedError

    def axis_order(self, axes: Names) -> Names:
        return from_nchw(axes, self.layout) if len(axes) == 4 else axes

    def padding_bytes(self, *inputs: TensorSpec) -> int:
        batch, channels, height, width = to_nchw(inputs[0].shape, self.layout)
        top, bottom, left, right = self.pad
        cells: int = (top + height + bottom) * (left + width + right) - height * width
        return batch * channels * cells * inputs[0].dtype.itemsize

    def border_reached(self, *inputs: TensorSpec) -> Pad:
        """The pad, and what ceil mode adds to it."""
        size, reach, extent = self._geometry(inputs)
        below, beside = (
            (extent[i] - 1) * self.stride[i] - self.pad[2 * i] + reach[i] - size[i] for i in (0, 1)
        )
        top, bottom, left, right = self.pad
        return Pad(top, max(bottom, below), left, max(right, beside))

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        """Between two rows of windows. The halves of the image overlap as the windows do."""
        (height, _), (reach, _), _ = self._geometry(inputs)
        stride, (top, bottom, left, right) = self.stride.height, self.pad
        upper_rows = ((top + height + bottom - reach) // stride + 1) // 2
        upper_end, lower_start = (upper_rows - 1) * stride + reach - top, upper_rows * stride - top
        if upper_rows < 1 or not (0 < upper_end <= height and 0 <= lower_start < height):
            return ()
        axis, whole = self.layout.index("H"), [None] * (len(inputs) - 1)
        return (
            (self.replace(pad=Pad(top, 0, left, right)), [(axis, 0, upper_end), *whole]),
            (self.replace(pad=Pad(0, bottom, left, right)), [(axis, lower_start, height), *whole]),
        )

    def case_traits(self, *inputs: TensorSpec) -> dict[str, bool]:
        batch, channels = to_nchw(inputs[0].shape, self.layout)[:2]
        window, (size, reach, extent) = self.window_of(*inputs), self._geometry(inputs)
        rooms = [size[i] + sum(self.pad[2 * i : 2 * i + 2]) - reach[i] for i in range(2)]
        rounded_up = tuple(math.ceil(rooms[i] / self.stride[i]) + 1 for i in range(2))
        return {
            "the batch is larger than 1": batch > 1,
            "there is more than one channel": channels > 1,
            "the image's height and width differ": size.height != size.width,
            "batch times channels passes 65,535": batch * channels > 65535,
            **{f"the window has more than {n} cells": math.prod(window) > n for n in (256, 128)},
            "ceil mode would add a window that starts past the input": (
                self.ceil_mode is True and rounded_up != extent
            ),
            "ceil mode keeps a window that starts past the input": self.ceil_mode == "all",
            "a window reaches past the pad": self.border_reached(*inputs) != self.pad,
            "the window is at least 8 wide": window.width >= 8,
            "there is a pad on the left": self.pad.left > 0,
            "a window of 8 or more columns starts in the left pad of a wider image": (
                size.width > window.width >= 8 and self.pad.left > 0
            ),
            "the image is smaller than the window": size[0] < reach[0] or size[1] < reach[1],
            "the output is narrower than the padding": extent[1] < self.pad.left + self.pad.right,
        }

    def output_regions(self, *inputs: TensorSpec) -> dict[str, Array]:
        border = self._border(inputs)
        return {BORDER: border.reshape(from_nchw((1, 1, *border.shape), self.layout))}

    def _border(self, inputs: Sequence[TensorSpec]) -> Array:
        """For each position of the window, whether it reaches past the image."""
        size, reach, extent = self._geometry(inputs)
        starts = [np.arange(extent[i]) * self.stride[i] - self.pad[2 * i] for i in range(2)]
        outside = [(starts[i] < 0) | (starts[i] + reach[i] > size[i]) for i in range(2)]
        return np.asarray(np.logical_or.outer(*outside))

    def _geometry(self, inputs: Sequence[TensorSpec]) -> tuple[Pair, Pair, Pair]:
        """The image's size, the dilated window's, and the number of positions."""
        size, window = Pair(*to_nchw(inputs[0].shape, self.layout)[2:]), self.window_of(*inputs)
        extent = window_positions(
            size, window, self.stride, self.pad, self.dilation, self.ceil_mode
        )
        return size, Pair(*map(span, window, self.dilation)), extent
