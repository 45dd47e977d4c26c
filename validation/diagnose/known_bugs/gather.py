from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.reference.ops.gather import gather
from kernelproof.tensors import Tensor
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _misread(change: Callable[[Array], Any], op: Any, data: Tensor, indices: Tensor) -> Arguments:
    """`change` gets the indices as one list, and gives those that the kernel uses."""
    if not indices.size:
        return None
    used = np.asarray(change(indices.array.ravel())).astype(np.int64) % data.shape[op.axis]
    return op, data, with_values(indices, used.astype(indices.array.dtype).reshape(indices.shape))


def _first_row(op: Any, data: Tensor, indices: Tensor) -> Arguments:
    if len(indices.shape) < 2:
        return None
    return _misread(lambda i: np.resize(i[: indices.shape[-1]], i.size), op, data, indices)


def _first_item(op: Any, data: Tensor, indices: Tensor) -> Arguments:
    if op.axis % len(data.shape) == 0:
        return None
    return op, with_values(data, np.broadcast_to(data.array[:1], data.shape)), indices


_CHANGES = {
    "reads 64-bit indices as 32-bit ones (see `index_type`)": partial(
        _misread, lambda i: i.view(np.int32)[: i.size]
    ),
    "holds an index in 8 or 16 bits": [
        partial(_misread, partial(np.ndarray.astype, dtype=narrow)) for narrow in ("u1", "u2", "f2")
    ],
    "uses the first index for all": partial(_misread, lambda i: np.resize(i[:1], i.size)),
    "uses the first row of indices for all": _first_row,
    "takes the slices in their order, not by the indices": partial(
        _misread, lambda i: np.arange(i.size)
    ),
    "reads the first batch item for all": _first_item,
}
KNOWN_BUGS = on_other_arguments(gather, _CHANGES)
