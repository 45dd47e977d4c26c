import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _nan_at(trial: Trial, nan: Array, inexact: Array) -> Expected:
    right = trial.expected
    lo, hi = np.where(inexact, 0, np.asarray(right.lo)), np.where(inexact, 1, np.asarray(right.hi))
    value, lo, hi = (np.where(nan, np.nan, end) for end in (right.value.astype(float), lo, hi))
    return attrs.evolve(right, value=value.astype(right.value.dtype), lo=lo, hi=hi, nan=nan)


def _shifted_by(trial: Trial, global_maximum: bool) -> Expected | None:
    """Right, except in the lines whose exponentials leave the range of F32."""
    if not trial.output.dtype.is_float:
        return None
    x = trial.inputs[0].array.astype(np.float32)
    powers = np.exp(x - x.max() if global_maximum else x)
    total = powers.sum(trial.op.axis, keepdims=True)
    troubled = (total < F32.unit_roundoff) | ~np.isfinite(total)
    return _nan_at(trial, np.isnan(powers / total), troubled)


def _stumbles_over_a_mask(trial: Trial) -> Expected | None:
    first = np.isneginf(trial.inputs[0].array.astype(float).take([0], trial.op.axis))
    return _nan_at(trial, first, first) if first.any() else None


RIVALS: Rivals = {
    "does not subtract the maximum": lambda t: _shifted_by(t, global_maximum=False),
    "subtracts the whole tensor's maximum, not each line's": lambda t: _shifted_by(t, True),
    "takes exp(-inf - -inf) where a line starts with a mask": _stumbles_over_a_mask,
    "works along the last axis": lambda t: t.redo(t.op.replace(axis=-1)),
}
