"""Bugs in the geometry of ops whose windows slide over their first input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.ops.window import from_nchw, to_nchw
from kernelproof.parameters import UNIT, Pad, Pair
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.variants import Arguments, with_values


class Bent:
    """An op with other parameters that still fills the output that it had on this image."""

    def __init__(self, op: Any, image: Tensor, **parameters: Any) -> None:
        self._op = op
        size = to_nchw(image.shape, op.layout)[2:]
        self.__dict__.update(parameters)
        self.output_extent = lambda _h, _w, *kernel: op.output_extent(*size, *kernel)
        self.window = lambda *_: self.kernel or Pair(*size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)


def padded(op: Any, image: Tensor, pad: Pad, code: Any) -> Tensor:
    """The image with this stored value around it."""
    widths = from_nchw([(0, 0), (0, 0), pad[:2], pad[2:]], op.layout)
    return with_values(image, np.pad(image.array, widths, constant_values=code))


def _swaps(names: tuple[str, ...], op: Any, image: Tensor, *others: Tensor) -> Arguments:
    values = {n: v for n, v in op.arguments().items() if n in names and isinstance(v, Pair | Pad)}
    swapped = {n: type(v)(*v[len(v) // 2 :], *v[: len(v) // 2]) for n, v in values.items()}
    return None if swapped == values else (Bent(op, image, **swapped), image, *others)


def _repeats_the_first_image(op: Any, image: Tensor, *others: Tensor) -> Arguments:
    repeated = with_values(image, np.broadcast_to(image.array[:1], image.shape))
    return (op, repeated, *others) if image.shape[0] > 1 else None


def _with(name: str, wrong: Callable[[Any], Any], op: Any, *inputs: Tensor) -> Arguments:
    value = getattr(op, name)
    return None if wrong(value) == value else (Bent(op, inputs[0], **{name: wrong(value)}), *inputs)


_PAIRS = ("kernel", "stride", "pad", "dilation")
CHANGES = {
    "swaps height and width": [partial(_swaps, names) for names in (*zip(_PAIRS), _PAIRS)],
    "reads the first image for the whole batch": _repeats_the_first_image,
    "ignores the dilation": partial(_with, "dilation", lambda _: UNIT),
    "ignores the pad before the image": partial(_with, "pad", lambda p: p._replace(top=0, left=0)),
    "swaps the pads before and after the image": partial(
        _with, "pad", lambda p: Pad(p.bottom, p.top, p.right, p.left)
    ),
}
