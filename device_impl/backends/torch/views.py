"""Lays a torch tensor over fenced memory."""

import torch

from kernelproof.dtypes import Array


def strided_view(memory: torch.Tensor, host: Array, offset: int) -> torch.Tensor:
    """A view of the bytes in `memory` with the type and layout of `host`, `offset` elements in."""
    strides = [stride // host.itemsize for stride in host.strides]
    return memory.view(getattr(torch, host.dtype.name)).as_strided(host.shape, strides, offset)
