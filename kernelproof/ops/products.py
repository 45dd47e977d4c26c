"""The rules for types that the ops made of dot products share."""

from collections.abc import Sequence

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.tensors import TensorSpec


def check_factors(first: TensorSpec, weights: TensorSpec, channel_axis: int | None) -> None:
    """`channel_axis` is the axis of the weights that becomes the output's channels."""
    if not first.dtype.is_quantized:
        rule, fits = "the inputs must have one type", weights.dtype == first.dtype
    else:
        rule = "a quantized input needs 8-bit quantized weights"
        fits = weights.dtype.is_quantized and weights.dtype.itemsize == 1
    require(fits, rule, first=first.dtype, second=weights.dtype)
    check_per_tensor(first)
    require(
        weights.channel_axis in (None, channel_axis),
        "per-channel weights have one scale for each output channel",
        channel_axis=weights.channel_axis,
        expected=channel_axis,
    )


def check_per_tensor(spec: TensorSpec) -> None:
    rule = "only the weights may be quantized per channel"
    require(spec.channel_axis is None, rule, shape=spec.shape, channel_axis=spec.channel_axis)


def check_bias(optional: Sequence[TensorSpec], dtype: DType, channels: int) -> None:
    for bias in optional:
        require(
            bias.shape == (channels,),
            "the bias has one axis, with one value for each output channel",
            bias=bias.shape,
            expected=(channels,),
        )
        if dtype.is_quantized:
            rule = "a quantized bias is S32 and holds round(bias / (input scale * weight scale))"
            require(bias.dtype == DType.S32, rule, bias=bias.dtype)
        else:
            rule = "the bias must have the inputs' type"
            require(bias.dtype == dtype, rule, bias=bias.dtype, inputs=dtype)
