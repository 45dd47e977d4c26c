"""Rivals of im2col and depthwise im2col."""

import numpy as np

from kernelproof.ops.window import to_nchw
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.diagnose.known_bugs import windows
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _with_columns(trial: Trial, split: tuple[int, ...], order: tuple[int, ...]) -> Expected:
    """The right output, with each row's columns read as `split` and put in another order."""
    columns = trial.output.shape[-1]
    taps = np.arange(columns - trial.op.bias).reshape(split).transpose(order).ravel()
    return Expected(
        trial.output.dtype, trial.expected.value[..., [*taps, *range(taps.size, columns)]]
    )


def _swaps_height_and_width(trial: Trial) -> list[Expected]:
    op, value = trial.op, trial.expected.value
    if op.layout == "NCHW":
        taps = _with_columns(trial, (-1, *op.kernel), (0, 2, 1))
    else:
        taps = _with_columns(trial, (*op.kernel, -1), (1, 0, 2))
    extent = op.output_extent(*to_nchw(trial.inputs[0].shape, op.layout)[2:])
    rows = np.arange(value.shape[-2]).reshape(extent).T.ravel()
    return [*windows.swapped_parameters(trial), taps, Expected(taps.dtype, value[..., rows, :])]


def _other_layouts_order(trial: Trial) -> Expected:
    taps = trial.op.kernel.height * trial.op.kernel.width
    return _with_columns(trial, (-1, taps) if trial.op.layout == "NCHW" else (taps, -1), (1, 0))


def _transposed(trial: Trial) -> Expected:
    value = trial.expected.value
    return Expected(trial.output.dtype, value.swapaxes(-1, -2).reshape(value.shape))


RIVALS: Rivals = {
    **windows.RIVALS,
    "swaps height and width": _swaps_height_and_width,
    "orders the columns as the other layout does": _other_layouts_order,
    "writes the matrix transposed, one window a column": _transposed,
}
