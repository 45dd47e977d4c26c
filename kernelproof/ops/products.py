"""The rules for types that the ops made of dot products share."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.tensors import TensorSpec


class ProductOp(Op):
    """An op whose inputs are two factors, of which the second is the weights, and maybe a bias."""

    __slots__ = ()
    name: ClassVar[str] = ""
    arity: ClassVar[tuple[int, int | None]] = (2, 3)
    per_channel: ClassVar[bool] = True

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        """The number of products in each element of the output."""
        raise NotImplementedError

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        _check_per_tensor(output)
        super().check_output(output, default)

    def input_types(self, dtype: DType, count: int) -> Sequence[DType]:
        return [DType.S32 if i == 2 and dtype.is_quantized else dtype for i in range(count)]

    def usual_scale(self, *inputs: TensorSpec) -> float | None:
        self.infer(inputs)
        x, weights = inputs[:2]
        terms = self.terms(x, weights)
        if not (terms and weights.size):
            return None
        # Codes spread evenly over their type; zero points off its middle add up with each term.
        offsets = [np.mean(spec.dtype.limits) - np.mean(spec.zero_point) for spec in (x, weights)]
        spread = 256**x.dtype.itemsize * 256 / 12 * math.sqrt(terms)
        reach = (3 * spread + terms * abs(math.prod(offsets))) * x.scale * np.max(weights.scale)
        return float(f"{2 * reach / 256**x.dtype.itemsize:.2g}")


def check_factors(first: TensorSpec, weights: TensorSpec, channel_axis: int | None) -> None:
    """`channel_axis` is the axis of the weights that becomes the output's channels."""
    if not first.dtype.is_quantized:
        rule, fits = "the inputs must have one type", weights.dtype == first.dtype
    else:
        rule = "a quantized input needs 8-bit quantized weights"
        fits = weights.dtype.is_quantized and weights.dtype.itemsize == 1
    require(fits, rule, first=first.dtype, second=weights.dtype)
    _check_per_tensor(first)
    require(
        weights.channel_axis in (None, channel_axis),
        "per-channel weights have one scale for each output channel",
        channel_axis=weights.channel_axis,
        expected=channel_axis,
    )


def _check_per_tensor(spec: TensorSpec) -> None:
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
