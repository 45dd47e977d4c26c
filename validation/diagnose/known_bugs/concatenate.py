import numpy as np

from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _copies_codes(trial: Trial) -> Expected:
    codes = np.concatenate([tensor.array for tensor in trial.inputs], trial.op.axis)
    return Expected(trial.output.dtype, codes)


def _appends_whole_inputs(trial: Trial) -> Expected:
    flat = np.concatenate([tensor.array.ravel() for tensor in trial.inputs])
    return Expected(trial.output.dtype, flat.reshape(trial.output.shape))


RIVALS: Rivals = {
    "copies the codes without requantizing them": _copies_codes,
    "appends whole inputs, whatever the axis": _appends_whole_inputs,
    "takes the inputs in reverse order": lambda t: t.redo(inputs=t.inputs[::-1]),
}
