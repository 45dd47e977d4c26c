from functools import partial
from typing import Any

import numpy as np

from kernelproof.ops.elementwise import KINDS, kind_takes
from kernelproof.reference.ops.elementwise import elementwise
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _of_integers(parameter: str, value: str, op: Any, x: Tensor, y: Tensor) -> Arguments:
    applies = x.dtype.is_integer and getattr(op, parameter) != value
    return (op.replace(**{parameter: value}), x, y) if applies else None


def _of_kind(kind: str, op: Any, x: Tensor, y: Tensor) -> Arguments:
    return (op.replace(kind=kind), x, y) if kind != op.kind and kind_takes(kind, x.dtype) else None


def _swaps_quantization(op: Any, x: Tensor, y: Tensor) -> Arguments:
    return (op, with_values(y, x.array), with_values(x, y.array)) if x.dtype.is_quantized else None


def _tiles(op: Any, *inputs: Tensor) -> Arguments:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in inputs))
    return op, *(with_values(tensor, np.resize(tensor.array, shape)) for tensor in inputs)


_CHANGES = {
    "swaps its operands": lambda op, x, y: (op, y, x),
    "swaps the operands' scales and zero points": _swaps_quantization,
    "repeats a broadcast operand end to end, not along its size-1 axes": _tiles,
    "wraps where it should saturate": partial(_of_integers, "overflow", "wrap"),
    "saturates where it should wrap": partial(_of_integers, "overflow", "saturate"),
    "floors a quotient that it should truncate": partial(_of_integers, "int_division", "floor"),
    "truncates a quotient that it should floor": partial(_of_integers, "int_division", "trunc"),
    **{f"computes {kind}": partial(_of_kind, kind) for kind in KINDS},
}
KNOWN_BUGS = on_other_arguments(elementwise, _CHANGES)
