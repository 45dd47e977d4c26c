from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.parameters import NO_PAD
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.pooling import mean_pooling, pooling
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


def _counts_the_overhang(calc: Calculator, op: Any, image: Tensor, *outputs: TensorSpec) -> Any:
    if op.kind == "max" or not op.ceil_mode:
        return None
    height, width = op.window_of(image.spec)
    return mean_pooling(calc, op, image, outputs[0], np.array(float(height * width)))


def _pads_the_maximum(op: Any, image: Tensor) -> Arguments:
    padded = windows.padded(op, image, op.pad, image.zero_point)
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
    "counts the padding as zeros in the maximum": _pads_the_maximum,
    "starts the maximum at or near zero, not at the lowest value": [
        partial(_starting_at, start) for start in _NEAR_ZERO
    ],
    "starts the maximum at the lowest finite value, not at -inf": partial(
        _starting_at, lambda image: image.dtype.limits[0]
    ),
}
KNOWN_BUGS = on_other_arguments(pooling, _CHANGES) | {
    "divides by the whole window where ceil mode makes it overhang": _counts_the_overhang
}
