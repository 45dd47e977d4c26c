"""What an output holds before a run: in each element a value that cannot be right."""

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.validation.check.preparing import PreparedCase

# For the first and the second run, in order of preference. The second has no NaN, so that a kernel
# that folds the old contents into its result gives another result.
_FLOATS = ((np.nan, -12344.0, 0.3125, -np.inf), (12344.0, -0.6875, 24688.0, np.inf))
_LOW_BITS = (0x00, 0x15)


def poisoned_outputs(prepared: PreparedCase, arithmetic: Arithmetic, run: int) -> list[Array]:
    outputs = prepared.blank_outputs()
    for piece, index, expected in prepared.expectations(arithmetic):
        outputs[index][piece.window] = _poison(expected, run)
    return outputs


def _poison(expected: Expected, run: int) -> Array:
    storage = expected.dtype.storage
    if expected.dtype is DType.BOOL:
        return np.asarray(~expected.value)
    if not expected.dtype.is_float:
        top_bit = 1 << (8 * storage.itemsize - 1)
        return np.asarray(bits_of(expected.value) ^ (top_bit | _LOW_BITS[run])).view(storage)
    encoding = FORMATS[expected.dtype].encoding
    candidates = np.array([x for x in _FLOATS[run] if encoding.has_nan or not np.isnan(x)])
    in_range = np.clip(candidates, *expected.dtype.limits)
    preferred, *others = np.where(
        np.isinf(candidates) & encoding.has_infinity, candidates, in_range
    )
    poison = np.full(expected.value.shape, preferred, storage)
    for other in others:
        legal = expected.admits(poison) & ~np.asarray(expected.free)
        if not legal.any():
            break
        poison[legal] = other
    return poison
