"""2D pooling."""

from collections.abc import Sequence

import attrs

from kernelproof import parameters as p
from kernelproof.activation import Activation, as_activation, check_activation
from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Halves
from kernelproof.ops.window import WindowOp, as_ceil_mode, from_nchw, to_nchw, window_positions
from kernelproof.tensors import TensorSpec

KINDS = ("max", "avg", "l2")


def _as_kind(value: str) -> str:
    return p.choice("kind", value, KINDS)


def _as_window(value: int | Sequence[int] | None) -> p.Pair | None:
    return None if value is None or str(value).lower() == "global" else p.as_kernel(value)


def _as_exclude_padding(value: bool) -> bool:
    return p.flag("exclude_padding", value)


def _as_indices(value: bool) -> bool:
    return p.flag("indices", value)


@attrs.frozen(cache_hash=True)
class Pooling(WindowOp):
    """The maximum, mean or root mean square of each window; `kernel=None` is the whole plane.

    With `indices`, a second, U32 output holds each maximum's flat position in its batch item.
    """

    dilation = p.UNIT

    kind: str = attrs.field(converter=_as_kind)
    kernel: p.Pair | None = attrs.field(default=None, converter=_as_window)
    stride: p.Pair = attrs.field(default=p.UNIT, converter=p.as_stride)
    pad: p.Pad = attrs.field(default=p.NO_PAD, converter=p.as_pad)
    ceil_mode: bool | str = attrs.field(default=False, converter=as_ceil_mode)
    exclude_padding: bool = attrs.field(default=False, converter=_as_exclude_padding)
    layout: str = attrs.field(default="NCHW", converter=p.as_layout)
    indices: bool = attrs.field(default=False, converter=_as_indices)
    activation: Activation | None = attrs.field(default=None, converter=as_activation)

    def window(self, height: int, width: int) -> p.Pair:
        """The window's size on an image of this size."""
        return self.kernel or p.Pair(height, width)

    def output_extent(self, height: int, width: int) -> p.Pair:
        """The output's height and width for an image of this size."""
        if self.kernel is None:
            require(min(height, width) > 0, "height and width must be at least 1")
            require(not any(self.pad), "global pooling takes no pad", pad=tuple(self.pad))
            return p.Pair(1, 1)
        require(
            max(self.pad[:2]) < self.kernel.height and max(self.pad[2:]) < self.kernel.width,
            "a pad must be smaller than the window",
            pad=tuple(self.pad),
            kernel=tuple(self.kernel),
        )
        size = p.Pair(height, width)
        return window_positions(size, self.kernel, self.stride, self.pad, p.UNIT, self.ceil_mode)

    def window_of(self, *inputs: TensorSpec) -> p.Pair:
        return self.window(*to_nchw(inputs[0].shape, self.layout)[2:])

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        return () if self.indices else super().cut_in_two(*inputs)  # an index counts all rows

    def outputs(self, image: TensorSpec) -> tuple[TensorSpec, ...]:
        batch, channels, height, width = to_nchw(image.shape, self.layout)
        require(
            self.kind == "max" or not image.dtype.is_integer,
            f"{self.kind} pooling needs a float or quantized type",
            dtype=image.dtype,
        )
        require(self.kind == "max" or not self.indices, "indices need max pooling", kind=self.kind)
        require(
            not self.indices or channels * height * width <= 2**32,
            "indices must fit in U32",
            shape=image.shape,
        )
        check_activation(self.activation, image.dtype)
        shape = from_nchw((batch, channels, *self.output_extent(height, width)), self.layout)
        pooled = image.with_shape(shape)
        return (pooled, TensorSpec(shape, DType.U32)) if self.indices else (pooled,)
