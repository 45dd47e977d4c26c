from functools import partial
from typing import Any

import numpy as np

from kernelproof.reference.ops.matmul import matmul
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import products
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _stopping_at(step: int | None, op: Any, a: Tensor, b: Tensor, *bias: Tensor) -> Arguments:
    """After the last whole step of K, or without a step before its last term."""
    k = np.arange(a.shape[-1]).reshape(-1, *[1] * (len(b.shape) > 1))
    lost = k >= k.size - (k.size % step if step else 1)
    return (op, a, products.without(b, lost), *bias) if lost.any() else None


def _reads_transposed(op: Any, a: Tensor, b: Tensor, *bias: Tensor) -> Arguments:
    if len(b.shape) < 2:
        return None
    by_column = b.array.reshape(*b.shape[:-2], b.shape[-1], b.shape[-2])
    return op, a, with_values(b, by_column.swapaxes(-1, -2)), *bias


def _repeats_the_first_matrix(index: int, op: Any, *inputs: Tensor) -> Arguments:
    batch = inputs[index]
    first = with_values(
        batch, np.broadcast_to(batch.array[(0,) * (len(batch.shape) - 2)], batch.shape)
    )
    return (op, *inputs[:index], first, *inputs[index + 1 :]) if len(batch.shape) > 2 else None


_CHANGES = {
    "drops the last term of K": partial(_stopping_at, None),
    "drops the terms after the last whole step of K": [
        partial(_stopping_at, step) for step in (2, 4, 8, 16, 32, 64)
    ],
    "reads b as if it were stored transposed": _reads_transposed,
    "reads one operand's first matrix for the whole batch": [
        partial(_repeats_the_first_matrix, index) for index in (0, 1)
    ],
}
KNOWN_BUGS = on_other_arguments(matmul, _CHANGES | products.CHANGES)
