"""What an output holds before a run: in each element a value that cannot be right."""

from functools import cache
from typing import Any

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.reference.bounds.interval import anywhere
from kernelproof.tensors import TensorSpec
from kernelproof.validation.check.preparing import PreparedCase

# For the first and the second run, in order of preference. The second has no NaN, so that a kernel
# that folds the old contents into its result gives another result.
_FLOATS = ((np.nan, -12344.0, 0.3125, -np.inf), (12344.0, -0.6875, 24688.0, np.inf))
_LOW_BITS = (0x00, 0x15)
_BYTES = (0xC3, 0x3C)  # far apart, and each bit is set in one and clear in the other


def poisoned_outputs(prepared: PreparedCase, arithmetic: Arithmetic, run: int) -> list[Array]:
    outputs = prepared.blank_outputs()
    for piece, index, expected in prepared.expectations(arithmetic):
        outputs[index][piece.window] = _poison(expected, run)
    return outputs


def constant_poison(spec: TensorSpec, run: int) -> Array:
    """It takes neither the reference nor any memory, but it may be right in some elements.

    That does no harm where both runs give the same bits, for then every element was written.
    """
    storage = spec.dtype.storage
    if spec.dtype.is_float:
        value = _floats(spec.dtype, run)[0]
    elif spec.dtype is DType.BOOL:
        value = np.bool_(run)
    else:
        value = np.full(storage.itemsize, _BYTES[run], np.uint8).view(storage)[0]
    return np.broadcast_to(value, spec.shape)


def _poison(expected: Expected, run: int) -> Array:
    storage = expected.dtype.storage
    if expected.dtype is DType.BOOL:
        return np.asarray(~expected.value)
    if not expected.dtype.is_float:
        top_bit = 1 << (8 * storage.itemsize - 1)
        return np.asarray(bits_of(expected.value) ^ (top_bit | _LOW_BITS[run])).view(storage)
    preferred, *others = _floats(expected.dtype, run)
    poison = np.full(expected.value.shape, preferred, storage)
    for other in others:
        legal = expected.admits(poison)
        if expected.free is not False:
            legal = legal & ~np.asarray(expected.free)
        if not anywhere(legal):
            break
        poison[legal] = other
    return poison


@cache
def _floats(dtype: DType, run: int) -> tuple[Any, ...]:
    encoding = FORMATS[dtype].encoding
    candidates = np.array([x for x in _FLOATS[run] if encoding.has_nan or not np.isnan(x)])
    in_range = np.clip(candidates, *dtype.limits)
    held = np.where(np.isinf(candidates) & encoding.has_infinity, candidates, in_range)
    return tuple(held.astype(dtype.storage))
