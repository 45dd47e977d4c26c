"""Integers of every width in int64, the only wide type for which torch has arithmetic."""

import torch

_SIGN = -(2**63)


def widened(x: torch.Tensor) -> torch.Tensor:
    """The values modulo 2^64."""
    return x.view(torch.int64) if x.dtype == torch.uint64 else x.long()


def narrowed(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return x.view(dtype) if dtype == torch.uint64 else x.to(dtype)


def sort_key(x: torch.Tensor) -> torch.Tensor:
    """int64 values in the same order as x."""
    return widened(x) ^ _SIGN if x.dtype == torch.uint64 else x.long()


def unsigned_quotient(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """x // y for the bits of two uint64: halve x to make it positive, then mend the last bit."""
    quotient = torch.where(y < 0, 0, (((x >> 1) & ~_SIGN) // y) << 1)
    return quotient + ((x - quotient * y) ^ _SIGN >= y ^ _SIGN)


def gathered(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """The elements at flat positions, for every type."""
    if x.is_floating_point():
        return torch.take(x, index)
    return narrowed(torch.take(widened(x), index), x.dtype)
