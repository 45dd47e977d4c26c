import numpy as np

from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.diagnose.known_bugs import products
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial

_STEPS = (2, 4, 8, 16, 32, 64)


def _stopping_at(trial: Trial, ends: set[int]) -> list[Expected]:
    a, b = trial.inputs[:2]
    k = np.arange(a.shape[-1]).reshape(-1, *[1] * (len(b.shape) > 1))
    return [products.without_weights(trial, k >= end) for end in ends if 0 <= end < k.size]


def _drops_the_remainder(trial: Trial) -> list[Expected]:
    depth = trial.inputs[0].shape[-1]
    return _stopping_at(trial, {depth - depth % step for step in _STEPS})


def _reads_transposed(trial: Trial) -> Expected | None:
    b = trial.inputs[1].array
    if b.ndim < 2:
        return None
    stored_by_column = b.reshape(*b.shape[:-2], b.shape[-1], b.shape[-2])
    return products.with_input(trial, 1, stored_by_column.swapaxes(-1, -2))


def _repeats_the_first_matrix(trial: Trial) -> list[Expected]:
    return [
        products.with_input(trial, i, np.broadcast_to(t.array[(0,) * (len(t.shape) - 2)], t.shape))
        for i, t in enumerate(trial.inputs[:2])
        if len(t.shape) > 2
    ]


RIVALS: Rivals = {
    "drops the last term of K": lambda t: _stopping_at(t, {t.inputs[0].shape[-1] - 1}),
    "drops the terms after the last whole step of K": _drops_the_remainder,
    "reads b as if it were stored transposed": _reads_transposed,
    "reads one operand's first matrix for the whole batch": _repeats_the_first_matrix,
    **products.RIVALS,
}
