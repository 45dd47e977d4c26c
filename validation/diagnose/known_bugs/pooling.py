from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.ops.window import from_nchw, to_nchw
from kernelproof.parameters import NO_PAD
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.pooling import cells_within, mean_pooling, pooling
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs import windows
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _with_exclusion(exclude_padding: bool, op: Any, image: Tensor) -> Arguments:
    applies = op.kind != "max" and op.exclude_padding != exclude_padding
    return (op.replace(exclude_padding=exclude_padding), image) if applies else None


def _ends_the_divisor_by_the_first_pad(
    calc: Calculator, op: Any, image: Tensor, *outputs: TensorSpec
) -> Any:
    mirrored = op.pad._replace(bottom=op.pad.top, right=op.pad.left)
    if op.kind == "max" or op.exclude_padding or mirrored == op.pad:
        return None
    return mean_pooling(calc, op, image, outputs[0], cells_within(op, image, mirrored))


def _shifts_into_the_image(
    lanes: int | None, calc: Calculator, op: Any, image: Tensor, *outputs: TensorSpec
) -> Any:
    """Each load of so many columns, or of the whole window, has its start clamped to the row."""
    height, width = to_nchw(image.shape, op.layout)[2:]
    window = op.window(height, width)
    lanes = lanes or window.width
    if op.kind != "max" or not op.pad.left or lanes > window.width:
        return None
    starts = np.arange(op.output_extent(height, width).width)[:, None] * op.stride.width
    starts, taps = starts - op.pad.left, np.arange(window.width)
    loaded = np.minimum(window.width, width - starts) // lanes * lanes
    lane = np.where(taps < loaded, taps % lanes, 0)
    columns = np.maximum(starts + taps - lane, 0) + lane
    gathered = image.array.take(np.minimum(columns, width - 1).ravel(), op.layout.index("W"))
    stride, pad = op.stride._replace(width=window.width), op.pad._replace(left=0, right=0)
    bent: Any = windows.Bent(op, image, stride=stride, pad=pad, kernel=window)
    values, *indices = pooling(calc, bent, with_values(image, gathered), *outputs)
    # Such a kernel may also load past the row's end, and what lies there is not known.
    past_the_end = (columns >= width).any(axis=1).reshape(from_nchw((1, 1, 1, -1), op.layout))
    unknown = [attrs.evolve(each, free=True) for each in indices]
    return attrs.evolve(values, free=values.free | past_the_end), *unknown


def _pads_the_maximum(code: Callable[[Tensor], Any], op: Any, image: Tensor) -> Arguments:
    padded = windows.padded(op, image, op.pad, code(image))
    return (windows.Bent(op, image, pad=NO_PAD), padded) if op.kind == "max" else None


def _starting_at(start: Callable[[Tensor], Any], op: Any, image: Tensor) -> Arguments:
    floor = np.asarray(start(image)).astype(image.dtype.storage)
    return (op, with_values(image, np.maximum(image.array, floor))) if op.kind == "max" else None


_NEAR_ZERO: list[Callable[[Tensor], Any]] = [
    lambda _: 0,
    lambda image: image.dtype.finfo.smallest_normal if image.dtype.is_float else image.zero_point,
    lambda _: np.finfo(np.float32).smallest_normal,
]
_CHANGES = windows.CHANGES | {
    "counts the padding in the divisor": partial(_with_exclusion, False),
    "leaves the padding out of the divisor": partial(_with_exclusion, True),
    "counts the padding as zeros in the maximum": [
        partial(_pads_the_maximum, code) for code in (lambda image: image.zero_point, lambda _: 0)
    ],
    "starts the maximum at or near zero, not at the lowest value": [
        partial(_starting_at, start) for start in _NEAR_ZERO
    ],
}
KNOWN_BUGS = on_other_arguments(pooling, _CHANGES) | {
    "shifts a window that starts in the left pad into the image": partial(
        _shifts_into_the_image, None
    ),
    **{
        f"shifts each load of {lanes} columns that starts in the left pad into the image": partial(
            _shifts_into_the_image, lanes
        )
        for lanes in (4, 8, 16)
    },
    "bounds the divisor by the left and top pads on the right and at the bottom too": (
        _ends_the_divisor_by_the_first_pad
    ),
}
