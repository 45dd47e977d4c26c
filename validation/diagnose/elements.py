"""Where in an output the wrong elements lie, and what they hold."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.session.clues import Clue, ClueKind

_LANES = (2, 4, 8, 16, 32, 64)


def regions(mismatch: Mismatch, written: bool) -> Iterator[Clue]:
    """A region that covers the whole output says nothing, so it is left out."""
    shape = mismatch.wrong.shape or (1,)
    flat = np.arange(mismatch.wrong.size).reshape(mismatch.wrong.shape)
    tails = {
        ClueKind.ROW_TAIL: ("each row", np.arange(shape[-1])),
        ClueKind.TENSOR_TAIL: ("the tensor", flat),
    }

    def clue(kind: ClueKind, words: str, region: Any, lanes: int = 0) -> Iterator[Clue]:
        if not np.all(region):
            holds = not np.any(mismatch.wrong & ~np.asarray(region))
            yield Clue(kind, f"wrong only {words}", holds, lanes)

    for lanes, (kind, (whose, index)) in itertools.product(_LANES, tails.items()):
        words = f"in {whose}'s tail, past a multiple of {lanes}"
        yield from clue(kind, words, index >= index.size - index.size % lanes, lanes)
    for words, region in (*_places(mismatch, flat), *(_contents(mismatch) if written else ())):
        yield from clue(ClueKind.REGION, words, region)


def _places(mismatch: Mismatch, flat: Array) -> Iterator[tuple[str, Any]]:
    yield "in the last element", flat == flat.size - 1
    yield "in batches after the first (axis 0)", flat.ndim > 1 and flat >= flat[0].size
    yield "past the first 65,535 elements", flat >= 65535
    if len(mismatch.piece.outputs) > 1 and not mismatch.piece.names:
        yield "in the second output", mismatch.output == 1
    if mismatch.output == 0:
        piece = mismatch.piece
        yield from piece.op.output_regions(*(t.spec for t in piece.inputs)).items()


def _contents(mismatch: Mismatch) -> Iterator[tuple[str, Any]]:
    dtype = mismatch.expected.dtype
    expected, actual = mismatch.expected.value.astype(float), mismatch.actual.astype(float)
    yield "in elements that hold 0", actual == 0
    # Each is tried on every type, so that a failure in floats contradicts "only by one step".
    yield "where the right result is infinite or NaN", ~np.isfinite(expected)
    yield "in elements that hold an infinity or NaN", ~np.isfinite(actual)
    yield "by one step", not dtype.is_float and np.abs(actual - expected) == 1
    yield (
        "where the right result saturates",
        not dtype.is_float and np.isin(expected, dtype.limits),
    )
