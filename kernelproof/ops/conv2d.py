"""2D convolution."""

import math
from collections.abc import Sequence

import attrs

from kernelproof.errors import require
from kernelproof.ops import parameters as p
from kernelproof.ops.activation import Activation, as_activation, check_activation
from kernelproof.ops.products import ProductOp, check_bias, check_factors
from kernelproof.ops.window import from_nchw, image_shape, to_nchw, window_positions
from kernelproof.tensors import TensorSpec


@attrs.frozen(cache_hash=True)
class Conv2d(ProductOp):
    """Cross-correlation, as in torch. The inputs are the image, the weights and optionally a bias.

    The weights are (O, C / groups, KH, KW), or (O, KH, KW, C / groups) for NHWC, and the bias is
    (O,). Output channel o reads group `o // (O / groups)`; `groups=C` is depthwise. Padding is
    real 0. The output has the image's layout.

    Floats and plain integers (which wrap) have one type throughout. With a quantized image, the
    weights have any 8-bit quantized type, per tensor or per channel along O, and the bias is plain
    S32 in units of `image.scale * weights.scale`. The output has the image's type, and by default
    its scale and zero point.
    """

    stride: p.Pair = attrs.field(default=p.UNIT, converter=p.as_stride)
    pad: p.Pad = attrs.field(default=p.NO_PAD, converter=p.as_pad)
    dilation: p.Pair = attrs.field(default=p.UNIT, converter=p.as_dilation)
    groups: int = attrs.field(default=1, converter=p.as_groups)
    layout: str = attrs.field(default="NCHW", converter=p.as_layout)
    activation: Activation | None = attrs.field(default=None, converter=as_activation)

    def window(self, weights_shape: Sequence[int]) -> p.Pair:
        """The kernel's height and width, for weights of this shape."""
        return p.Pair(*to_nchw(weights_shape, self.layout)[2:])

    def output_extent(self, height: int, width: int, kernel: int | Sequence[int]) -> p.Pair:
        """The output's height and width for an image and a kernel of these sizes."""
        size = p.Pair(height, width)
        return window_positions(
            size, p.as_kernel(kernel), self.stride, self.pad, self.dilation, ceil_mode=False
        )

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        image, weights, *bias = inputs
        batch, channels, height, width = image_shape(image, self.layout)
        order = ", ".join(from_nchw(("O", "C / groups", "KH", "KW"), self.layout))
        require(len(weights.shape) == 4, f"the weights must be ({order})", weights=weights.shape)
        filters, depth, *kernel = to_nchw(weights.shape, self.layout)
        require(
            channels % self.groups == 0 and filters % self.groups == 0,
            "input and output channels must be divisible by groups",
            input_channels=channels,
            output_channels=filters,
            groups=self.groups,
        )
        require(
            depth * self.groups == channels,
            f"the weights must be ({order})",
            weights=weights.shape,
            C=channels,
            groups=self.groups,
        )
        check_factors(image, weights, channel_axis=0)
        check_bias(bias, image.dtype, filters)
        check_activation(self.activation, image.dtype)
        extent = self.output_extent(height, width, kernel)
        return image.with_shape(from_nchw((batch, filters, *extent), self.layout))

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        return math.prod(weights.shape[1:])
