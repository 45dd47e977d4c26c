from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.ops.reduce import KINDS
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.reduce import places, reduce
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)

_WIDTHS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


def _of_kind(kind: str, op: Any, x: Tensor) -> Arguments:
    other = op.replace(kind=kind)
    return (other, x) if other != op and other.gives_indices == op.gives_indices else None


def _cut_to(length: int, op: Any, x: Tensor) -> Arguments:
    """The rest of a sum or a mean counts as zeros."""
    if not 0 < length < x.shape[op.axis]:
        return None
    kept = x.array.take(range(length), op.axis)
    if op.kind == "mean":
        rest = np.full_like(x.array.take(range(length, x.shape[op.axis]), op.axis), x.zero_point)
        kept = np.concatenate([kept, rest], op.axis)
    return op, with_values(x, kept)


def _without_the_tail(width: int, op: Any, x: Tensor) -> Arguments:
    return _cut_to(x.shape[op.axis] // width * width, op, x)


def _with_zeros(count: int, op: Any, x: Tensor) -> Tensor:
    lines = np.moveaxis(x.array, op.axis, -1)
    zeros = np.full((*lines.shape[:-1], count), x.zero_point, lines.dtype)
    return with_values(x, np.moveaxis(np.concatenate([lines, zeros], -1), -1, op.axis))


def _with_spare_lanes(width: int | None, op: Any, x: Tensor) -> Arguments:
    """Without a width, the block is the next power of two."""
    length = x.shape[op.axis]
    spare = -length % (width or 1 << (length - 1).bit_length())
    return (op, _with_zeros(spare, op, x)) if spare and op.kind != "sum" else None


def _starts_at_zero(op: Any, x: Tensor) -> Arguments:
    """Where nothing beats 0, an index stays at 0 too."""
    if op.kind in ("sum", "mean"):
        return None
    limit = np.maximum if op.kind.endswith("max") else np.minimum
    return op, with_values(x, limit(x.array, np.array(x.zero_point, x.array.dtype)))


def _other_tie(calc: Calculator, op: Any, x: Tensor, output: TensorSpec) -> Any:
    if not op.gives_indices or calc.arithmetic.ties == "any":
        return None
    return places(attrs.evolve(calc.arithmetic, ties="any"), op, x, output)


def _narrow_index(narrow: str, calc: Calculator, op: Any, x: Tensor, output: TensorSpec) -> Any:
    if not op.gives_indices:
        return None
    right = reduce(calc, op, x, output).value
    return calc.copy(right.astype(narrow).astype(right.dtype), output.dtype)


_CHANGES = {
    "starts a maximum or a minimum at 0": _starts_at_zero,
    "drops what is left after the last whole block": [
        partial(_without_the_tail, width) for width in _WIDTHS
    ],
    "reads only the first block of a long line": [
        partial(_cut_to, 2**power) for power in range(5, 17)
    ],
    "takes the spare lanes of a block for zeros that count": [
        partial(_with_spare_lanes, width) for width in (None, *_WIDTHS)
    ],
    **{f"computes {kind}": partial(_of_kind, kind) for kind in KINDS},
}
KNOWN_BUGS = {
    "gives another tied index than `ties` declares": _other_tie,
    "holds an index in 8 or 16 bits": [
        partial(_narrow_index, narrow) for narrow in ("u1", "i2", "u2", "f2")
    ],
    **on_other_arguments(reduce, _CHANGES),
}
