"""Passes stored values between numpy and torch as bits, since they do not share every type."""

import torch

from kernelproof.dtypes import Array, bits_of
from kernelproof.tensors import TensorSpec


def torch_type(spec: TensorSpec) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, spec.dtype.traits.storage)
    return dtype


def as_torch(stored: Array, spec: TensorSpec) -> torch.Tensor:
    return torch.from_numpy(bits_of(stored)).view(torch_type(spec))


def as_numpy(stored: torch.Tensor, spec: TensorSpec) -> Array:
    bits = stored.view(getattr(torch, f"int{8 * spec.dtype.itemsize}"))
    return bits.cpu().numpy().view(spec.dtype.storage)
