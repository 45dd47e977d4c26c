"""2D convolution."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from kernelproof import parameters as p
from kernelproof.activation import Activation, as_activation, check_activation
from kernelproof.errors import require
from kernelproof.ops.products import ProductOp, check_factors
from kernelproof.ops.window import WindowOp, to_nchw, window_positions
from kernelproof.signature import Operand
from kernelproof.tensors import TensorSpec


def _channels_in_a_group(c: int, o: int, groups: int) -> int:
    rule = "input and output channels must be divisible by groups"
    require(c % groups == o % groups == 0, rule, c=c, o=o, groups=groups)
    return c // groups


@attrs.frozen(cache_hash=True)
class Conv2d(ProductOp, WindowOp):
    """Cross-correlation, as in torch. The inputs are the image, the weights and optionally a bias.

    The weights are (O, C / groups, KH, KW), or (O, KH, KW, C / groups) for NHWC, and the bias is
    (O,). Output channel o reads group `o // (O / groups)`; `groups=C` is depthwise. Padding is
    real 0. The output has the image's layout.

    Floats and plain integers (which wrap) have one type throughout. With a quantized image, the
    weights have any 8-bit quantized type, per tensor or per channel along O, and the bias is plain
    S32 in units of `image.scale * weights.scale`. The output has the image's type, and by default
    its scale and zero point.
    """

    inputs: ClassVar[Any] = {
        "image": "n c h w",
        "weights": "o i kh kw",
        "bias": Operand("o", optional=True),
    }
    outputs: ClassVar[Any] = {"out": "n o oh ow"}
    computed_axes: ClassVar[Any] = {
        "i": _channels_in_a_group,
        "oh": lambda op, h, w, kh, kw: op.output_extent(h, w, p.Pair(kh, kw)).height,
        "ow": lambda op, h, w, kh, kw: op.output_extent(h, w, p.Pair(kh, kw)).width,
    }
    ceil_mode = False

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

    def window_of(self, *inputs: TensorSpec) -> p.Pair:
        return self.window(inputs[1].shape)

    def check_inputs(self, *inputs: TensorSpec) -> None:
        check_factors(inputs, channel_axis=0)
        check_activation(self.activation, inputs[0].dtype)

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        return math.prod(weights.shape[1:])
