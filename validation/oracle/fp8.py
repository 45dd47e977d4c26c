"""Conversion to FP8 by torch's cast. Overflow is settled here, as torch's rule has changed."""

import torch

from kernelproof.tensors import TensorSpec
from kernelproof.validation.oracle.storage import torch_type


def encoded(real: torch.Tensor, spec: TensorSpec, saturate: bool = True) -> torch.Tensor:
    dtype = torch_type(spec)
    largest = torch.finfo(dtype).max
    spread = [-1 if axis == spec.channel_axis else 1 for axis in range(real.dim())]
    codes = real / torch.tensor(spec.scale, dtype=torch.float64).view(spread)
    inside = codes.clamp(-largest, largest)
    if saturate:
        return inside.to(dtype)
    # Half of a value rounds as the value would if the type had one more exponent.
    overflows = (codes / 2).clamp(-largest, largest).to(dtype).double().abs() > largest / 2
    beyond = torch.inf if dtype is torch.float8_e5m2 else torch.nan
    return torch.where(overflows, codes * beyond, inside).to(dtype)
