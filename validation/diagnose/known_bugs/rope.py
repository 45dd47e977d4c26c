from functools import partial
from typing import Any

import numpy as np

from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.interval import where
from kernelproof.reference.ops.rope import rope
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)


def _with_position(position: int, op: Any, x: Tensor, *tables: Tensor) -> Arguments:
    repeated = (np.broadcast_to(table.array[position:][:1], table.shape) for table in tables)
    return op, x, *map(with_values, tables, repeated)


def _first_item(op: Any, x: Tensor, *tables: Tensor) -> Arguments:
    return op, with_values(x, np.broadcast_to(x.array[:1], x.shape)), *tables


def _overwrites_x1(
    calc: Calculator, op: Any, x: Tensor, cos: Tensor, sin: Tensor, output: TensorSpec
) -> Any:
    right: Any = rope(calc, op, x, cos, sin, output).real
    first, second = (np.arange(x.shape[-1])[part] for part in op.pairs(cos.shape[-1]))
    y1, x2 = right.moved(lambda a: a[..., first]), calc.load(x).moved(lambda a: a[..., second])
    y2 = calc.add(calc.mul(x2, cos), calc.mul(y1, sin))
    column = np.full(x.shape[-1], -1)
    column[second] = np.arange(second.size)
    return where(column >= 0, y2.moved(lambda a: a[..., column]), right)


_CHANGES = {
    "pairs the elements the other way (see `interleaved`)": lambda op, *inputs: (
        op.replace(interleaved=not op.interleaved),
        *inputs,
    ),
    "rotates backward": lambda op, x, cos, sin: (op, x, cos, with_values(sin, -sin.array)),
    "takes cos for sin": lambda op, x, cos, sin: (op, x, sin, cos),
    "uses one position's angles for all": [partial(_with_position, end) for end in (0, -1)],
    "reads the first item of x for the whole batch": _first_item,
}
KNOWN_BUGS = {
    **on_other_arguments(rope, _CHANGES),
    "overwrites the first element of a pair before it has rotated the second": _overwrites_x1,
}
