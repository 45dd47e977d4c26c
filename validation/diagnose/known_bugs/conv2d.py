from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.ops.conv2d import conv2d
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import products, windows
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _reading(order: Callable[[Array], Array], op: Any, image: Tensor, *others: Tensor) -> Arguments:
    """`order` rearranges the input's channels, of which it gets a row for each group."""
    axis = op.layout.index("C")
    channels = order(
        np.arange(image.shape[axis]).reshape(op.groups, image.shape[axis] // op.groups)
    ).ravel()
    return (
        (op, with_values(image, image.array.take(channels, axis)), *others)
        if op.groups > 1
        else None
    )


def _flips_the_kernel(op: Any, image: Tensor, weights: Tensor, *bias: Tensor) -> Arguments:
    flipped = np.flip(weights.array, tuple(map(op.layout.index, "HW")))
    return op, image, with_values(weights, flipped), *bias


def _drops_the_last_term(op: Any, image: Tensor, weights: Tensor, *bias: Tensor) -> Arguments:
    last = np.zeros(weights.shape[1:], bool)
    last[-1:, -1:, -1:] = True
    return op, image, products.without(weights, last), *bias


_OTHER_GROUPS: list[Callable[[Array], Array]] = [
    lambda groups: np.roll(groups, 1, 0),
    lambda groups: np.roll(groups, -1, 0),
    lambda groups: groups[::-1],
    lambda groups: groups.reshape(groups.shape[::-1]).T,
]
_CHANGES = {
    "reads the first group's channels for every group": partial(
        _reading, lambda groups: np.broadcast_to(groups[0], groups.shape)
    ),
    "reads another group's channels": [partial(_reading, order) for order in _OTHER_GROUPS],
    "flips the kernel, as a true convolution does": _flips_the_kernel,
    "drops the last term of each sum": _drops_the_last_term,
}
KNOWN_BUGS = on_other_arguments(conv2d, _CHANGES | windows.CHANGES | products.CHANGES)
