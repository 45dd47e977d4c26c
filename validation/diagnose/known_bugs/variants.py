"""Most known bugs are the op's own reference on slightly different arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from kernelproof.dtypes import Array
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.tensors import Tensor

Bug = Callable[..., Any]
Arguments = tuple[Any, ...] | None
"""An op and its inputs, or None where a bug does not apply."""


def on_other_arguments(reference: Bug, changes: dict[str, Any]) -> dict[str, list[Bug]]:
    """Bugs that do the right work on the wrong op or inputs, which `change(op, *inputs)` gives.

    Where a bug has several forms, there is a list of changes.
    """

    def bug(change: Callable[..., Arguments], calc: Calculator, op: Any, *tensors: Any) -> Any:
        inputs = [_without_blocks(tensor) for tensor in tensors if isinstance(tensor, Tensor)]
        arguments = change(op, *inputs)
        return arguments and reference(calc, *arguments, *tensors[len(inputs) :])

    listed = {words: c if isinstance(c, list) else [c] for words, c in changes.items()}
    return {words: [partial(bug, change) for change in listed[words]] for words in listed}


def _without_blocks(tensor: Tensor) -> Tensor:
    """A change may move or clear single values, which the bytes of a block type do not allow."""
    return Tensor(tensor.decoded(), "F32") if tensor.dtype.is_block else tensor


def with_values(tensor: Tensor, array: Array) -> Tensor:
    return Tensor.of(array, tensor.spec)


def with_zero_point(tensor: Tensor, zero_point: Any) -> Tensor:
    return Tensor.of(tensor.array, attrs.evolve(tensor.spec, zero_point=zero_point))
