"""A product with its bias, for floats, plain integers and quantized values."""

from collections.abc import Callable, Sequence

import torch

from kernelproof.tensors import TensorSpec


def biased_product(
    multiply: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    tensors: Sequence[torch.Tensor],
    specs: Sequence[TensorSpec],
    scaled: bool = True,
) -> torch.Tensor:
    """`multiply` gives the output channels on its last axis. Sums of codes may be left unscaled."""
    if specs[0].dtype.is_integer:
        tensors = [tensor.to(torch.int64) for tensor in tensors]
    x, weights, *bias = tensors
    if not specs[0].dtype.is_quantized:
        return multiply(x, weights) + sum(bias)
    # An S32 bias counts in the accumulator's steps, so the factors go back to steps too.
    steps = multiply(_steps(x, specs[0]), _steps(weights, specs[1]))
    scale = _scale(specs[0], x.dim()) * torch.tensor(specs[1].scale, dtype=torch.float64)
    if specs[-1].dtype.is_float and scaled:
        return steps * scale + sum(bias)
    steps = steps + sum(bias)
    return steps * scale if scaled else steps.round()


def _scale(spec: TensorSpec, rank: int) -> torch.Tensor:
    scale = torch.tensor(spec.scale, dtype=torch.float64)
    if spec.channel_axis is None:
        return scale
    return scale.view([-1 if axis == spec.channel_axis else 1 for axis in range(rank)])


def _steps(real: torch.Tensor, spec: TensorSpec) -> torch.Tensor:
    steps = real / _scale(spec, real.dim())
    return steps if spec.dtype.is_fp8 else steps.round()
