"""Depthwise im2col."""

from typing import ClassVar

import attrs

from kernelproof import parameters as p
from kernelproof.ops.im2col import PatchOp
from kernelproof.tensors import TensorSpec


def _as_depth_multiplier(value: int) -> int:
    return p.integer("depth_multiplier", value, least=1)


@attrs.frozen(cache_hash=True)
class DepthwiseIm2Col(PatchOp):
    """im2col of each channel by itself: (N, C, H, W) becomes (N, C * M, P, KH * KW [+ 1])."""

    name: ClassVar[str] = "depthwise_im2col"
    layout = "NCHW"
    ceil_mode = False

    kernel: p.Pair = attrs.field(converter=p.as_kernel)
    stride: p.Pair = attrs.field(default=p.UNIT, converter=p.as_stride)
    pad: p.Pad = attrs.field(default=p.NO_PAD, converter=p.as_pad)
    dilation: p.Pair = attrs.field(default=p.UNIT, converter=p.as_dilation)
    depth_multiplier: int = attrs.field(default=1, converter=_as_depth_multiplier)
    bias: bool = attrs.field(default=False, converter=p.as_bias)

    def outputs(self, image: TensorSpec) -> TensorSpec:
        batch, channels, height, width = image.shape
        down, across = self.output_extent(height, width)
        columns = self.kernel.height * self.kernel.width + self.bias
        return image.with_shape((batch, channels * self.depth_multiplier, down * across, columns))
