"""Decodes the block types in torch, from their definitions and not from our tables."""

import torch

from kernelproof.dtypes import DType
from kernelproof.tensors import TensorSpec


def decoded(raw: torch.Tensor, spec: TensorSpec) -> torch.Tensor:
    size = spec.dtype.traits.block_bytes
    blocks = raw.reshape(*raw.shape[:-1], raw.shape[-1] // size, size)
    values = _DECODERS[spec.dtype](blocks.to(torch.int32))
    return values.flatten(-2).movedim(-1, spec.block_axis)


def _half(blocks: torch.Tensor) -> torch.Tensor:
    bits = blocks[..., :1] + 256 * blocks[..., 1:2]
    return bits.to(torch.int16).view(torch.float16).double()


def _nibbles(packed: torch.Tensor) -> torch.Tensor:
    return torch.cat([packed % 16, packed // 16], dim=-1)


def _q8_0(blocks: torch.Tensor) -> torch.Tensor:
    return blocks[..., 2:].to(torch.int8) * _half(blocks)


def _q4_0(blocks: torch.Tensor) -> torch.Tensor:
    return (_nibbles(blocks[..., 2:]) - 8) * _half(blocks)


def _mxfp4(blocks: torch.Tensor) -> torch.Tensor:
    """A code is a sign, two bits of exponent and one of fraction."""
    codes = _nibbles(blocks[..., 1:])
    exponent, fraction = codes // 2 % 4, (codes % 2).double() / 2
    size = torch.where(exponent == 0, fraction, (1 + fraction) * torch.exp2(exponent - 1.0))
    return torch.where(codes < 8, size, -size) * torch.exp2(blocks[..., :1].double() - 127)


_DECODERS = {DType.Q8_0: _q8_0, DType.Q4_0: _q4_0, DType.MXFP4: _mxfp4}
