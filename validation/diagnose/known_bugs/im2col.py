from collections.abc import Callable
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.window import to_nchw
from kernelproof.reference.ops.im2col import im2col
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs import windows
from kernelproof.validation.diagnose.known_bugs.conventions import advice
from kernelproof.validation.diagnose.known_bugs.variants import Bug, on_other_arguments

_TRANSPOSED = advice("transposed_output=True")


def _columns(op: Any, right: Array, split: tuple[int, ...], order: tuple[int, ...]) -> Array:
    """The right output, with each row's columns read as `split` and put in another order."""
    taps = np.arange(right.shape[-1] - op.bias).reshape(split).transpose(order).ravel()
    return right[..., [*taps, *range(taps.size, right.shape[-1])]]


def _taps_by_column(op: Any, _image: Tensor, right: Array) -> Array:
    if op.layout == "NCHW":
        return _columns(op, right, (-1, *op.kernel), (0, 2, 1))
    return _columns(op, right, (*op.kernel, -1), (1, 0, 2))


def _windows_by_column(op: Any, image: Tensor, right: Array) -> Array:
    extent = op.output_extent(*to_nchw(image.shape, op.layout)[2:])
    return right[..., np.arange(right.shape[-2]).reshape(extent).T.ravel(), :]


def _other_layouts_order(op: Any, _image: Tensor, right: Array) -> Array:
    taps = op.kernel.height * op.kernel.width
    return _columns(op, right, (-1, taps) if op.layout == "NCHW" else (taps, -1), (1, 0))


def patch_bugs(reference: Bug) -> dict[str, Any]:
    def reordered(reorder: Callable[[Any, Tensor, Array], Array]) -> Bug:
        return lambda calc, op, image, out: calc.copy(
            reorder(op, image, reference(calc, op, image, out).value), out.dtype
        )

    bugs = on_other_arguments(reference, windows.CHANGES)
    bugs["swaps height and width"] += map(reordered, (_taps_by_column, _windows_by_column))
    return bugs | {
        "orders the columns as the other layout does": reordered(_other_layouts_order),
        f"writes the matrix transposed, one window a column {_TRANSPOSED}": reordered(
            lambda _op, _image, right: right.swapaxes(-1, -2).reshape(right.shape)
        ),
    }


KNOWN_BUGS = patch_bugs(im2col)
