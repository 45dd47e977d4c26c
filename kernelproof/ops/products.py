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
    per_channel: ClassVar[bool] = True

    def terms(self, x: TensorSpec, weights: TensorSpec) -> int:
        """The number of products in each element of the output."""
        raise NotImplementedError

    def check_output(self, output: TensorSpec, default: TensorSpec) -> None:
        check_per_tensor(output)
        super().check_output(output, default)

    def input_types(self, dtype: DType, count: int) -> Sequence[DType]:
        bias = DType.F32 if dtype.is_extra else DType.S32 if dtype.is_quantized else dtype
        return [bias if index == 2 else dtype for index in range(count)]

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        own = first if first.itemsize == 1 else DType.QSYMM8
        quantized = [t for t in listed if t.is_quantized and t.is_fp8 == first.is_fp8]
        # A kernel that takes a scale for each channel of its weights also takes one for all.
        per_tensor = [DType.QSYMM8] * (DType.QSYMM8_PER_CHANNEL in quantized)
        return [own, *quantized, *per_tensor] if first.is_quantized else []

    def operation_count(self, *tensors: TensorSpec) -> int:
        return 2 * tensors[-1].size * self.terms(*tensors[:2])

    def usual_scale(self, *inputs: TensorSpec) -> float | None:
        self.infer(inputs)
        x, weights = inputs[:2]
        terms = self.terms(x, weights)
        if not (terms and weights.size):
            return None
        if x.dtype.is_fp8:  # the usual codes lie within 4 of zero, and the results' within 448
            reach = 16 * math.sqrt(terms) * np.max(x.scale) * np.max(weights.scale)
            return float(f"{reach / DType.F8E4M3.limits[1]:.2g}")
        # Codes spread evenly over their type; zero points off its middle add up with each term.
        offsets = [np.mean(spec.dtype.limits) - np.mean(spec.zero_point) for spec in (x, weights)]
        spread = 256**x.dtype.itemsize * 256 / 12 * math.sqrt(terms)
        reach = (3 * spread + terms * abs(math.prod(offsets))) * x.scale * np.max(weights.scale)
        return float(f"{2 * reach / 256**x.dtype.itemsize:.2g}")


def check_factors(inputs: Sequence[TensorSpec], channel_axis: int | None) -> None:
    """For an op whose output has the first input's type."""
    check_weights(inputs[0], inputs[1], channel_axis)
    check_bias(inputs)
    check_per_tensor(inputs[0])


def check_weights(first: TensorSpec, weights: TensorSpec, channel_axis: int | None) -> None:
    """`channel_axis` is the axis of the weights that becomes the output's channels."""
    if not first.dtype.is_quantized:
        return
    rule = "either both factors are FP8, or neither is"
    alike = first.dtype.is_fp8 == weights.dtype.is_fp8
    require(alike, rule, input=first.dtype, weights=weights.dtype)
    eight_bits = weights.dtype.is_quantized and weights.dtype.itemsize == 1
    require(eight_bits, "a quantized input needs 8-bit quantized weights", weights=weights.dtype)
    require(
        weights.channel_axis in (None, channel_axis),
        "per-channel weights have one scale for each output channel",
        channel_axis=weights.channel_axis,
        expected=channel_axis,
    )


def check_bias(inputs: Sequence[TensorSpec]) -> None:
    for bias in inputs[2:] if inputs[0].dtype.is_quantized else ():
        rule = "a quantized bias is S32 and holds round(bias / (input scale * weight scale))"
        require(bias.dtype == DType.S32, rule, bias=bias.dtype)


def check_per_tensor(spec: TensorSpec) -> None:
    rule = "only the weights may be quantized per channel"
    require(spec.channel_axis is None, rule, shape=spec.shape, channel_axis=spec.channel_axis)
