import math
from collections.abc import Callable

import torch

from kernelproof.ops.reduce import Reduce
from kernelproof.validation.oracle import integers

_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "argmax": torch.argmax,
    "argmin": torch.argmin,
}


def reduce(op: Reduce, x: torch.Tensor) -> torch.Tensor:
    if op.kind in ("max", "min") and not x.shape[op.axis]:
        return _of_empty_lines(op, x)
    if not x.is_floating_point():
        return _of_integers(op, x)
    result = _FUNCTIONS[op.kind](x, op.axis, op.keepdims)
    return result.int() if op.gives_indices and op.index_type == "S32" else result


def _of_integers(op: Reduce, x: torch.Tensor) -> torch.Tensor:
    if op.kind == "sum":
        return integers.narrowed(integers.widened(x).sum(op.axis, op.keepdims), x.dtype)
    search = torch.argmax if op.kind.endswith("max") else torch.argmin
    found = search(integers.sort_key(x), op.axis, keepdim=True)
    if not op.gives_indices:
        found = integers.narrowed(integers.widened(x).gather(op.axis, found), x.dtype)
    return found if op.keepdims else found.squeeze(op.axis)


def _of_empty_lines(op: Reduce, x: torch.Tensor) -> torch.Tensor:
    """torch refuses them."""
    shape = torch.empty(x.shape).sum(op.axis, op.keepdims).shape
    ends: tuple[float, float] = (-math.inf, math.inf)
    if not x.is_floating_point():
        ends = torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max
    return torch.tensor(ends[op.kind == "min"], dtype=x.dtype).expand(shape)
