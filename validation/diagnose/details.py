"""A failure in detail: windows on its inputs, on both outputs and on the wrong elements."""

from collections.abc import Callable
from typing import Any

from kernelproof.dtypes import Array
from kernelproof.notation import format_number
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.results import Detail, Grid

_VALUES_WINDOW = (8, 12)
_MAP_WINDOW = (24, 72)
_MOST_INPUTS = 6


def detail_of(prepared: PreparedCase, verdict: Verdict, replay: str) -> Detail:
    mismatch = verdict.mismatch
    shown = (mismatch.piece if mismatch else prepared.whole).inputs[:_MOST_INPUTS]
    first = int(mismatch.wrong.argmax()) if mismatch else 0
    inputs = [
        _grid(
            f"input {index}", t.array, first if mismatch and t.shape == mismatch.wrong.shape else 0
        )
        for index, t in enumerate(shown)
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
        _grid("expected", mismatch.expected.value, first),
        _grid("actual", mismatch.actual, first),
        _grid(
            "wrong", errors, first, _MAP_WINDOW, lambda error: "" if error < 0 else f"{error:.3g}"
        ),
    )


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
    origin = [
        0 if index < extent else min(index - extent // 2, whole - extent)
        for index, extent, whole in zip(
            divmod(focus, table.shape[1]), window, table.shape, strict=True
        )
    ]
    part = table[origin[0] : origin[0] + window[0], origin[1] : origin[1] + window[1]]
    return Grid(name, list(array.shape), origin, [list(map(text, row)) for row in part])
