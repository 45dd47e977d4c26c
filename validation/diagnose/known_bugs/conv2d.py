import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.diagnose.known_bugs import products, windows
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


def _reading_channels(trial: Trial, order: Array) -> Expected | None:
    image, axis = trial.inputs[0].array, trial.op.layout.index("C")
    return products.with_input(trial, 0, image.take(order, axis)) if trial.op.groups > 1 else None


def _channels(trial: Trial) -> Array:
    """The input's channels, a row for each group."""
    count = trial.inputs[0].shape[trial.op.layout.index("C")]
    return np.arange(count).reshape(trial.op.groups, count // trial.op.groups)


def _reads_the_first_group(trial: Trial) -> Expected | None:
    return _reading_channels(trial, np.tile(_channels(trial)[0], trial.op.groups))


def _reads_another_group(trial: Trial) -> list[Expected]:
    groups = _channels(trial)
    interleaved = groups.reshape(groups.shape[::-1]).T
    orders = np.roll(groups, 1, 0), np.roll(groups, -1, 0), groups[::-1], interleaved
    return list(filter(None, (_reading_channels(trial, order.ravel()) for order in orders)))


def _flips_the_kernel(trial: Trial) -> Expected:
    axes = tuple(map(trial.op.layout.index, "HW"))
    return products.with_input(trial, 1, np.flip(trial.inputs[1].array, axes))


def _drops_the_last_term(trial: Trial) -> Expected:
    last = np.zeros(trial.inputs[1].shape[1:], bool)
    last[-1:, -1:, -1:] = True
    return products.without_weights(trial, last)


RIVALS: Rivals = {
    "reads the first group's channels for every group": _reads_the_first_group,
    "reads another group's channels": _reads_another_group,
    "flips the kernel, as a true convolution does": _flips_the_kernel,
    "drops the last term of each sum": _drops_the_last_term,
    **windows.RIVALS,
    **products.RIVALS,
}
