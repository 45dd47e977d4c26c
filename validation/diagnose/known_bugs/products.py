"""Bugs that matmul and convolution share."""

from functools import partial
from typing import Any

import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    with_values,
    with_zero_point,
)


def without(weights: Tensor, lost: Array) -> Tensor:
    """As if the marked weights were real zero."""
    zero = weights.spec.along_channels(weights.zero_point).astype(weights.dtype.storage)
    return with_values(weights, np.where(lost, zero, weights.array))


def _ignores_zero_point(index: int, op: Any, *inputs: Tensor) -> Arguments:
    zero = inputs[index].zero_point
    plain = with_zero_point(inputs[index], (0,) * len(zero) if np.ndim(zero) else 0)
    return (op, *inputs[:index], plain, *inputs[index + 1 :]) if np.any(zero) else None


def _lacks_constant_term(op: Any, x: Tensor, weights: Tensor, *bias: Tensor) -> Arguments:
    lost = op.terms(x.spec, weights.spec) * x.zero_point * np.asarray(weights.zero_point)
    shifted = (bias[0].array if bias else np.zeros(1)) - lost
    return (op, x, weights, Tensor(shifted.astype(DType.S32.storage))) if lost.any() else None


LACKS_CONSTANT_TERM = "leaves out the term K times both zero points"
CHANGES = {
    "leaves out the bias": lambda op, x, weights, *bias: (op, x, weights) if bias else None,
    "does not correct for the first input's zero point": partial(_ignores_zero_point, 0),
    "does not correct for the weights' zero point": partial(_ignores_zero_point, 1),
    LACKS_CONSTANT_TERM: _lacks_constant_term,
}
