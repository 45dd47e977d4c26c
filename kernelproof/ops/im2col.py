"""im2col."""

from typing import ClassVar

import attrs

from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops import parameters as p
from kernelproof.ops.window import image_shape, window_positions
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Im2Col(Op):
    """One row for each window position: (N, P, K), or (N, G, P, K) with several groups."""

    name: ClassVar[str] = "im2col"
    requantizes: ClassVar[bool] = False

    kernel: p.Pair = attrs.field(converter=p.as_kernel)
    stride: p.Pair = attrs.field(default=p.UNIT, converter=p.as_stride)
    pad: p.Pad = attrs.field(default=p.NO_PAD, converter=p.as_pad)
    dilation: p.Pair = attrs.field(default=p.UNIT, converter=p.as_dilation)
    groups: int = attrs.field(default=1, converter=p.as_groups)
    bias: bool = attrs.field(default=False, converter=p.as_bias)
    layout: str = attrs.field(default="NCHW", converter=p.as_layout)
    ceil_mode: bool = attrs.field(default=False, converter=p.as_ceil_mode)

    def output_extent(self, height: int, width: int) -> p.Pair:
        """How many window positions there are down and across an image of this size."""
        size = p.Pair(height, width)
        return window_positions(
            size, self.kernel, self.stride, self.pad, self.dilation, self.ceil_mode
        )

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        (image,) = inputs
        batch, channels, height, width = image_shape(image, self.layout)
        groups = self.groups
        require(groups == 1 or self.layout == "NCHW", "groups need NCHW", groups=groups)
        require(
            channels % groups == 0,
            "channels must be divisible by groups",
            channels=channels,
            groups=groups,
        )
        check_bias_column(self.bias, image)
        down, across = self.output_extent(height, width)
        columns = channels // groups * self.kernel.height * self.kernel.width + self.bias
        outer = (batch,) if groups == 1 else (batch, groups)
        return image.with_shape((*outer, down * across, columns))


def check_bias_column(bias: bool, image: TensorSpec) -> None:
    require(
        not (bias and image.dtype.is_quantized),
        "a quantized type cannot have a bias column",
        dtype=image.dtype,
    )
