"""Rivals that matmul and convolution share."""

from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import channels
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def with_input(trial: Trial, index: int, array: Array | None = None, **changes: Any) -> Expected:
    """With other stored values, or another description, for one input."""
    inputs = list(trial.inputs)
    old = inputs[index]
    inputs[index] = Tensor.of(
        old.array if array is None else array, attrs.evolve(old.spec, **changes)
    )
    return trial.redo(inputs=inputs)


def without_weights(trial: Trial, lost: Array) -> Expected:
    """As if the marked weights were real zero."""
    weights = trial.inputs[1]
    zero = weights.spec.along_channels(weights.zero_point).astype(weights.dtype.storage)
    return with_input(trial, 1, np.where(lost, zero, weights.array))


def _ignores_zero_point(trial: Trial, index: int) -> Expected | None:
    zero = trial.inputs[index].zero_point
    if not np.any(zero):
        return None
    return with_input(trial, index, zero_point=(0,) * len(zero) if np.ndim(zero) else 0)


def _lacks_constant_term(trial: Trial) -> Expected | None:
    x, weights, *bias = trial.inputs
    lost = trial.op.terms(x.spec, weights.spec) * x.zero_point * np.asarray(weights.zero_point)
    if not lost.any():
        return None
    shifted = (bias[0].array if bias else np.zeros(1)) - lost
    return trial.redo(inputs=[x, weights, Tensor(shifted.astype(DType.S32.storage))])


def _multiplying_in(trial: Trial, narrow: str) -> Expected | Literal[False] | None:
    applies = trial.inputs[0].dtype in (DType.F32, DType.F64) and not trial.arithmetic.multiply
    return trial.narrowed(multiply=narrow) if applies else None


RIVALS: Rivals = {
    **channels.RIVALS,
    "leaves out the bias": lambda t: t.redo(inputs=t.inputs[:2]) if t.inputs[2:] else None,
    "does not correct for the first input's zero point": lambda t: _ignores_zero_point(t, 0),
    "does not correct for the weights' zero point": lambda t: _ignores_zero_point(t, 1),
    "leaves out the term K times both zero points": _lacks_constant_term,
    "multiplies in TF32 (see `multiply`)": lambda t: _multiplying_in(t, "TF32"),
}
