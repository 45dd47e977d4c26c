"""A failure in detail: windows on its inputs, on both outputs and on the wrong elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelproof.dtypes import Array, bits_of
from kernelproof.notation import format_number
from kernelproof.tensors import Tensor
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.results import Detail, Grid

_VALUES_WINDOW = (8, 12)
_MAP_WINDOW = (24, 72)
_MOST_INPUTS = 6
_MOST_SEARCHED = 1 << 20


def detail_of(prepared: PreparedCase, verdict: Verdict, replay: str) -> Detail:
    mismatch = verdict.mismatch
    shown = (mismatch.piece if mismatch else prepared.whole).inputs[:_MOST_INPUTS]
    shape = mismatch.wrong.shape if mismatch else None
    focus = int(np.ravel_multi_index(mismatch.focus, shape)) if mismatch and shape else 0
    names = prepared.whole.names or [f"input {index}" for index in range(len(shown))]
    inputs = [
        _grid(name, values, _of_interest(values, focus if values.shape == shape else None))
        for name, values in zip(names, map(Tensor.decoded, shown), strict=False)
    ]
    if mismatch is None:
        return Detail(prepared.case.id, verdict.message, replay, inputs)
    errors = mismatch.errors()
    errors[~mismatch.wrong] = -1
    return Detail(
        prepared.case.id,
        verdict.message,
        replay,
        inputs,
        _grid("expected", mismatch.expected.value, focus),
        _grid("actual", mismatch.actual, focus),
        _grid(
            "wrong", errors, focus, _MAP_WINDOW, lambda error: "" if error < 0 else f"{error:.3g}"
        ),
    )


def _of_interest(array: Array, wrong: int | None) -> int:
    """The element behind a wrong one, or else the first that stands out from a plain input."""
    if not array.size or array.size > _MOST_SEARCHED:
        return wrong or 0
    bits = bits_of(array).ravel()
    values, counts = np.unique(bits, return_counts=True)
    unusual = np.flatnonzero(bits != values[counts.argmax()])
    if not unusual.size or unusual.size > array.size / 2:
        return wrong or 0
    if wrong is None:
        return int(unusual[0])
    return wrong if unusual.size > _VALUES_WINDOW[1] else int(unusual[0])


def _grid(
    name: str,
    array: Array,
    focus: int,
    window: tuple[int, int] = _VALUES_WINDOW,
    text: Callable[[Any], str] = format_number,
) -> Grid:
    """The window starts at the corner if that keeps the element at flat index `focus` in view."""
    if not array.size:
        return Grid(name, list(array.shape), [0, 0], [])
    table = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    window = (window[1], 1) if table.shape[1] == 1 and window is _VALUES_WINDOW else window
    origin = [
        0 if index < extent else min(index - extent // 2, whole - extent)
        for index, extent, whole in zip(
            divmod(focus, table.shape[1]), window, table.shape, strict=True
        )
    ]
    part = table[origin[0] : origin[0] + window[0], origin[1] : origin[1] + window[1]]
    return Grid(name, list(array.shape), origin, [list(map(text, row)) for row in part])
