"""Reads which block types a declaration means as weights, and which as activations."""

from collections.abc import Sequence
from typing import Any

from kernelproof.dtypes import BLOCK_TYPES, DType, as_dtype
from kernelproof.errors import UsageError
from kernelproof.op import Op, signature_of


def read_weights(
    op: type[Op], dtypes: Sequence[Any], weights: Sequence[Any]
) -> tuple[list[DType], list[DType]]:
    """The types of the first input and the block types of the second."""
    listed, given = (list(dict.fromkeys(map(as_dtype, each))) for each in (dtypes, weights))
    for dtype in (*listed, *given):
        if dtype.is_block and dtype not in op.extra_types:
            raise UsageError(f"{op.name} does not take {dtype}")
    signature = signature_of(op)
    if not (signature and signature.has_block_weights):
        if given:
            raise UsageError(f"{op.name} has no weights of a block type, so leave out `weights`")
        return listed, []
    if not all(dtype.is_block for dtype in given):
        raise UsageError(f"`weights` takes {', '.join(BLOCK_TYPES)}; list other types in `dtypes`")
    plain = [dtype for dtype in listed if not dtype.is_block]
    only_weights = [dtype for dtype in listed if dtype.is_block and dtype is not DType.Q8_0]
    firsts, seconds = list(plain), [*given, *only_weights]
    # Q8_0 can be either. It fills the place that no other type does, and else both.
    if DType.Q8_0 in listed:
        firsts += [DType.Q8_0] * bool(seconds or not plain)
        seconds += [DType.Q8_0] * bool(not given and (plain or not only_weights))
    return firsts or [DType.F32], list(dict.fromkeys(seconds))
