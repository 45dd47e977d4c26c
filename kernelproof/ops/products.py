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
        _check_per_tensor(output)
        super().check_output(output, default)

    def input_types(self, dtype: DType, count: int) -> Sequence[DType]:
        return [DType.S32 if i == 2 and dtype.is_quantized else dtype for i in range(count)]

    @classmethod
    def second_types(cls, first: DType, listed: Sequence[DType]) -> list[DType]:
        own = first if first.itemsize == 1 else DType.QSYMM8
        quantized = [dtype for dtype in listed if dtype.is_quantized]
        # A kernel that takes a scale for each channel of its weights also takes one for all.
        per_tensor = [DType.QSYMM8] * (DType.QSYMM8_PER_CHANNEL in listed)
        return [own, *quantized, *per_tensor] if first.is_quantized else []

    def operation_count(self, *tensors: TensorSpec) -> int:
        return 2 * tensors[-1].size * self.terms(*tensors[:2])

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


def check_factors(inputs: Sequence[TensorSpec], channel_axis: int | None) -> None:
    """`channel_axis` is the axis of the weights that becomes the output's channels."""
    first, weights, *biases = inputs
    if not first.dtype.is_quantized:
        return
    eight_bits = weights.dtype.is_quantized and weights.dtype.itemsize == 1
    require(eight_bits, "a quantized input needs 8-bit quantized weights", weights=weights.dtype)
    for bias in biases:
        rule = "a quantized bias is S32 and holds round(bias / (input scale * weight scale))"
        require(bias.dtype == DType.S32, rule, bias=bias.dtype)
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
