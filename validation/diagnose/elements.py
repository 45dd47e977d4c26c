"""Where in an output the wrong elements lie, and what they hold."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelproof.validation.check.mismatch import Mismatch

CONFINED = "wrong only "
"""Starts each statement that one case can bear out by chance."""
_LANES = (2, 4, 8, 16, 32, 64)


def patterns(mismatch: Mismatch, written: bool) -> dict[str, bool]:
    """A region that covers the whole output says nothing, so it is left out."""
    found = {}
    with np.errstate(all="ignore"):
        for words, region in (*_places(mismatch), *(_contents(mismatch) if written else ())):
            if not np.all(region):
                found[CONFINED + words] = not np.any(mismatch.wrong & ~np.asarray(region))
    return found


def _places(mismatch: Mismatch) -> Iterator[tuple[str, Any]]:
    shape = mismatch.wrong.shape or (1,)
    size, width = math.prod(shape), shape[-1]
    flat, column = np.arange(size).reshape(mismatch.wrong.shape), np.arange(width)
    for lanes in _LANES:
        yield f"in each row's tail, past a multiple of {lanes}", column >= width - width % lanes
        yield f"in the tensor's tail, past a multiple of {lanes}", flat >= size - size % lanes
    yield "in the last element", flat == size - 1
    yield "in batches after the first (axis 0)", len(shape) > 1 and flat >= size // shape[0]
    yield "past the first 65,535 elements", flat >= 65535
    if len(mismatch.question.outputs) > 1:
        yield "in the second output", mismatch.output == 1
    if mismatch.output == 0:
        question = mismatch.question
        yield from question.op.output_regions(*(t.spec for t in question.inputs)).items()


def _contents(mismatch: Mismatch) -> Iterator[tuple[str, Any]]:
    dtype = mismatch.expected.dtype
    expected, actual = mismatch.expected.value.astype(float), mismatch.actual.astype(float)
    yield "in elements that hold 0", actual == 0
    if dtype.is_float:
        yield "where the right result is infinite or NaN", ~np.isfinite(expected)
        yield "in elements that hold an infinity or NaN", ~np.isfinite(actual)
    else:
        yield "by one step", np.abs(actual - expected) == 1
        yield "where the right result saturates", np.isin(expected, dtype.limits)
