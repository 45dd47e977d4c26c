"""Rivals in the geometry of ops whose windows slide over their first input."""

from typing import Any

import attrs
import numpy as np

from kernelproof.ops.parameters import NO_PAD, UNIT, Pad, Pair
from kernelproof.ops.window import from_nchw, to_nchw
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.trial import Rivals, Trial


class Bent:
    """An op with other parameters that still fills the output that it was given."""

    def __init__(self, trial: Trial, **parameters: Any) -> None:
        self._op = trial.op
        size = to_nchw(trial.inputs[0].shape, trial.op.layout)[2:]
        self.__dict__.update(parameters)
        self.output_extent = lambda _h, _w, *kernel: trial.op.output_extent(*size, *kernel)
        self.window = lambda *_: self.kernel or Pair(*size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)


def padded_with(trial: Trial, code: Any) -> Expected:
    """As if the padding were part of the image and held this stored value."""
    (image, *others), pad = trial.inputs, trial.op.pad
    widths = from_nchw([(0, 0), (0, 0), pad[:2], pad[2:]], trial.op.layout)
    padded = Tensor.of(np.pad(image.array, widths, constant_values=code), image.spec)
    return trial.redo(Bent(trial, pad=NO_PAD), [padded, *others])


def _pads_with_code_zero(trial: Trial) -> Expected | None:
    image = trial.inputs[0]
    if not image.zero_point:
        return None
    if trial.op.requantizes:
        return padded_with(trial, 0)
    return trial.redo(inputs=[Tensor.of(image.array, attrs.evolve(image.spec, zero_point=0))])


def swapped_parameters(trial: Trial) -> list[Expected]:
    """Each parameter with height and width exchanged, and all of them at once."""
    swapped: dict[str, Any] = {}
    for name in trial.op.parameters():
        value = getattr(trial.op, name)
        if isinstance(value, Pair | Pad):
            other = type(value)(*value[len(value) // 2 :], *value[: len(value) // 2])
            swapped |= {name: other} if other != value else {}
    choices = [{name: value} for name, value in swapped.items()] + [swapped] * (len(swapped) > 1)
    return [trial.redo(Bent(trial, **choice)) for choice in choices]


def _repeats_the_first_image(trial: Trial) -> Expected | None:
    image, *others = trial.inputs
    if len(image.array) < 2:
        return None
    repeated = np.broadcast_to(image.array[:1], image.shape)
    return trial.redo(inputs=[Tensor.of(repeated, image.spec), *others])


def _with_pad(trial: Trial, pad: Pad) -> Expected | None:
    return None if pad == trial.op.pad else trial.redo(Bent(trial, pad=pad))


RIVALS: Rivals = {
    "swaps height and width": swapped_parameters,
    "reads the first image for the whole batch": _repeats_the_first_image,
    "pads with code 0, not with the zero point": _pads_with_code_zero,
    "ignores the dilation": lambda t: (
        t.redo(Bent(t, dilation=UNIT)) if getattr(t.op, "dilation", UNIT) != UNIT else None
    ),
    "ignores the pad before the image": lambda t: _with_pad(t, t.op.pad._replace(top=0, left=0)),
    "swaps the pads before and after the image": lambda t: _with_pad(
        t, Pad(t.op.pad.bottom, t.op.pad.top, t.op.pad.right, t.op.pad.left)
    ),
}
