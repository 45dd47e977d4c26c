"""A product with its bias, for floats, plain integers and quantized values."""

from collections.abc import Callable, Sequence

import torch

from kernelproof.tensors import TensorSpec


def biased_product(
    multiply: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    tensors: Sequence[torch.Tensor],
    specs: Sequence[TensorSpec],
) -> torch.Tensor:
    """`multiply` gives the output channels on its last axis."""
    if specs[0].dtype.is_integer:
        tensors = [tensor.to(torch.int64) for tensor in tensors]
    x, weights, *bias = tensors
    if not specs[0].dtype.is_quantized:
        return multiply(x, weights) + sum(bias)
    # The bias counts in the accumulator's steps, so the factors go back to steps too.
    x_scale, weight_scales = (torch.tensor(s.scale, dtype=torch.float64) for s in specs[:2])
    spread = [-1 if axis == specs[1].channel_axis else 1 for axis in range(weights.dim())]
    steps = multiply((x / x_scale).round(), (weights / weight_scales.view(spread)).round())
    return (steps + sum(bias)) * (x_scale * weight_scales)
