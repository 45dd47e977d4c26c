"""im2col."""

from typing import ClassVar

import attrs

from kernelproof import parameters as p
from kernelproof.dtypes import Array
from kernelproof.errors import require
from kernelproof.ops.window import BORDER, WindowOp, as_ceil_mode, to_nchw, window_positions
from kernelproof.tensors import TensorSpec


class PatchOp(WindowOp):
    """An op that copies each window into a row of its output."""

    __slots__ = ()
    name: ClassVar[str] = ""
    requantizes: ClassVar[bool] = False
    kernel: p.Pair
    bias: bool

    def window_of(self, *inputs: TensorSpec) -> p.Pair:
        return self.kernel

    def output_extent(self, height: int, width: int) -> p.Pair:
        """How many window positions there are down and across an image of this size."""
        size = p.Pair(height, width)
        return window_positions(
            size, self.kernel, self.stride, self.pad, self.dilation, self.ceil_mode
        )

    def check_inputs(self, *inputs: TensorSpec) -> None:
        rule, dtype = "a quantized type cannot have a bias column", inputs[0].dtype
        require(not (self.bias and dtype.is_quantized), rule, dtype=dtype)

    def output_regions(self, *inputs: TensorSpec) -> dict[str, Array]:
        return {BORDER: self._border(inputs).reshape(-1, 1)}


@attrs.frozen(cache_hash=True)
class Im2Col(PatchOp):
    """One row for each window position: (N, P, K), or (N, G, P, K) with several groups."""

    name: ClassVar[str] = "im2col"

    kernel: p.Pair = attrs.field(converter=p.as_kernel)
    stride: p.Pair = attrs.field(default=p.UNIT, converter=p.as_stride)
    pad: p.Pad = attrs.field(default=p.NO_PAD, converter=p.as_pad)
    dilation: p.Pair = attrs.field(default=p.UNIT, converter=p.as_dilation)
    groups: int = attrs.field(default=1, converter=p.as_groups)
    bias: bool = attrs.field(default=False, converter=p.as_bias)
    layout: str = attrs.field(default="NCHW", converter=p.as_layout)
    ceil_mode: bool | str = attrs.field(default=False, converter=as_ceil_mode)

    def outputs(self, image: TensorSpec) -> TensorSpec:
        batch, channels, height, width = to_nchw(image.shape, self.layout)
        groups = self.groups
        require(groups == 1 or self.layout == "NCHW", "groups need NCHW", groups=groups)
        require(
            channels % groups == 0,
            "channels must be divisible by groups",
            channels=channels,
            groups=groups,
        )
        down, across = self.output_extent(height, width)
        columns = channels // groups * self.kernel.height * self.kernel.width + self.bias
        outer = (batch,) if groups == 1 else (batch, groups)
        return image.with_shape((*outer, down * across, columns))
