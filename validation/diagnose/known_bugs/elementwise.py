from functools import partial

import numpy as np

from kernelproof.ops.elementwise import KINDS, kind_takes
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _of_integers(parameter: str, value: str, trial: Trial) -> Expected | None:
    applies = trial.output.dtype.is_integer and getattr(trial.op, parameter) != value
    return trial.redo(trial.op.replace(**{parameter: value})) if applies else None


def _of_kind(kind: str, trial: Trial) -> Expected | None:
    applies = kind != trial.op.kind and kind_takes(kind, trial.output.dtype)
    return trial.redo(trial.op.replace(kind=kind)) if applies else None


def _swaps_quantization(trial: Trial) -> Expected | None:
    x, y = trial.inputs
    swapped = [Tensor.of(x.array, y.spec), Tensor.of(y.array, x.spec)]
    return trial.redo(inputs=swapped) if x.dtype.is_quantized else None


def _tiles(trial: Trial) -> Expected:
    tiled = [Tensor.of(np.resize(t.array, trial.output.shape), t.spec) for t in trial.inputs]
    return trial.redo(inputs=tiled)


RIVALS: Rivals = {
    "swaps its operands": lambda t: t.redo(inputs=t.inputs[::-1]),
    "swaps the operands' scales and zero points": _swaps_quantization,
    "repeats a broadcast operand end to end, not along its size-1 axes": _tiles,
    "wraps where it should saturate": partial(_of_integers, "overflow", "wrap"),
    "saturates where it should wrap": partial(_of_integers, "overflow", "saturate"),
    "floors a quotient that it should truncate": partial(_of_integers, "int_division", "floor"),
    "truncates a quotient that it should floor": partial(_of_integers, "int_division", "trunc"),
    **{f"computes {kind}": partial(_of_kind, kind) for kind in KINDS},
}
