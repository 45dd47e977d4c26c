from typing import Any

import numpy as np

from kernelproof.ops.window import to_nchw
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.pooling import mean_pooling
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import windows
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _with_exclusion(trial: Trial, exclude_padding: bool) -> Expected | None:
    applies = trial.op.kind != "max" and trial.op.exclude_padding != exclude_padding
    return trial.redo(trial.op.replace(exclude_padding=exclude_padding)) if applies else None


def _counts_the_overhang(trial: Trial) -> Expected | None:
    op, (image,) = trial.op, trial.inputs
    if op.kind == "max" or not op.ceil_mode:
        return None
    height, width = op.window(*to_nchw(image.shape, op.layout)[2:])
    return mean_pooling(trial.calc, op, image, trial.output, np.array(float(height * width)))


def _starting_at(trial: Trial, *starts: Any) -> list[Expected]:
    (image,) = trial.inputs
    floors = [np.asarray(start).astype(image.dtype.storage) for start in starts]
    raised = [Tensor.of(np.maximum(image.array, floor), image.spec) for floor in floors]
    return [trial.redo(inputs=[tensor]) for tensor in raised] if trial.op.kind == "max" else []


def _starts_near_zero(trial: Trial) -> list[Expected]:
    dtype = trial.inputs[0].dtype
    if not dtype.is_float:
        return _starting_at(trial, 0, trial.inputs[0].zero_point)
    least_positive = (info.smallest_normal for info in (dtype.finfo, np.finfo(np.float32)))
    return _starting_at(trial, 0, *least_positive)


RIVALS: Rivals = {
    **windows.RIVALS,
    "counts the padding in the divisor": lambda t: _with_exclusion(t, False),
    "leaves the padding out of the divisor": lambda t: _with_exclusion(t, True),
    "divides by the whole window where ceil mode makes it overhang": _counts_the_overhang,
    "counts the padding as zeros in the maximum": lambda t: (
        windows.padded_with(t, t.inputs[0].zero_point) if t.op.kind == "max" else None
    ),
    "starts the maximum at or near zero, not at the lowest value": _starts_near_zero,
    "starts the maximum at the lowest finite value, not at -inf": lambda t: _starting_at(
        t, t.inputs[0].dtype.limits[0]
    ),
}
