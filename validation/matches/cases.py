"""What the general generator is told about a declared function's cases."""

from collections.abc import Iterable, Sequence
from typing import Any

from kernelproof.case import Case
from kernelproof.dtypes import DType
from kernelproof.fixtures.choices import VIEWED
from kernelproof.fixtures.combinators import Row
from kernelproof.fixtures.sizes import LONG
from kernelproof.signature import LEADING, Signature, leading_axis
from kernelproof.validation.matches import values as _registers_generators  # noqa: F401
from kernelproof.validation.matches.function_op import FunctionOp, signature

_VALUES = (
    *(["uniform"] * 4 + ["fractions"] * 2),
    *("positive", "small", "wide", "far_mean", "tiny", "shifted", "constant_lines", "masked_start"),
)
_VALUES_WITH_INDICES = ("equal_indices", "unused_nan")
# An estimate repeats the reference's steps a few dozen times. This many elements take a second.
_MOST_COST = 1_500_000
_LONG_SUM = 4099  # a BF16 sum stalls after 256 equal terms, and an F16 sum after 2,048


def choices_for(op: type[FunctionOp], dtypes: Sequence[DType]) -> dict[str, Any]:
    has_indices = any(operand.bounding_axis for operand in signature(op).inputs.values())
    # The view of a result is that of its upstream gradient, so it matters only to a backward pass.
    viewed = ["first input", "second input", "all", "some"] + ["outputs"] * bool(
        op.matched.backward
    )
    return {"dtype": dtypes, "values": _VALUES + _VALUES_WITH_INDICES * has_indices, VIEWED: viewed}


def rows_for(own: Signature, dtypes: Sequence[DType]) -> dict[str, list[Row]]:
    """Long sums and long lines in each type, which chance would seldom pair with these values."""
    axes_by_input = {
        name: [leading_axis(1)] * o.has_leading_axes + _free_axes(own, o.axes)
        for name, o in own.inputs.items()
    }
    every = dict.fromkeys(axis for axes in axes_by_input.values() for axis in axes)
    lasts = dict.fromkeys(axes[-1] for axes in axes_by_input.values() if axes)
    of_indices = (axes_by_input[name] for name, operand in own.inputs.items() if operand.below)
    indexed = [axes[-1] for axes in of_indices if axes]
    smoke = [*_rows(lasts, 300, "masked_start"), *_rows(indexed, 1031, "equal_indices")]
    usual = [
        *_rows(every, _LONG_SUM, "positive"),
        *_rows(lasts, _LONG_SUM, "far_mean"),
        *_rows(lasts, _LONG_SUM, "masked_start"),
        *_rows(lasts, LONG, "masked_start"),
        *_rows(indexed, _LONG_SUM, "equal_indices"),
    ]
    return {
        tier: [{**row, "dtype": dtype} for row in rows for dtype in dtypes]
        for tier, rows in (("smoke", smoke), ("precommit", usual))
    }


def _rows(axes: Iterable[str], extent: int, values: str) -> list[Row]:
    return [{axis: extent, "values": values} for axis in axes]


def _free_axes(own: Signature, axes: str) -> list[str]:
    names = (word.rstrip("?") for word in axes.split() if word != LEADING)
    return [name for name in names if name in own.axes and name not in own.computed]


def is_affordable(case: Case) -> bool:
    return case.op.estimate_cost(*case.inputs) <= _MOST_COST
