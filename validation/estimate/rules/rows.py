"""Runs a step's operation on the exact row and on each sample."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelproof.validation.estimate.tape import Ref, Step

Args = dict[str, Any]


def mapped(function: Callable[[Any], Any], value: Any, kind: type = Tensor) -> Any:
    """An argument is a tensor, a list that may hold tensors, or something else."""
    if isinstance(value, list | tuple):
        return [mapped(function, item, kind) for item in value]
    return function(value) if isinstance(value, kind) else value


def each(function: Callable[[Any], Any], args: Args, kind: type = Tensor) -> Args:
    return {name: mapped(function, value, kind) for name, value in args.items()}


def pairs(step: Step, args: Args, *names: str) -> Iterator[tuple[Ref, Tensor]]:
    """The operands with their values: those of these names, or else all."""
    for name in names or args:
        refs, values = step.args.get(name), args.get(name)
        if isinstance(refs, Ref):
            yield refs, args[name]
        elif isinstance(values, list):
            yield from (p for p in zip(refs or (), values, strict=True) if isinstance(p[0], Ref))


def converted(
    function: Callable[[Ref, Tensor], Tensor], step: Step, args: Args, *names: str
) -> Args:
    """With a new value for each operand: those of these names, or else all."""
    new = {id(value): function(ref, value) for ref, value in pairs(step, args, *names)}
    return each(lambda value: new.get(id(value), value), args)


def call(step: Step, args: Args) -> Any:
    assert step.operation is not None
    return step.operation(**args)


def aligned(step: Step, args: Args) -> Args:
    """For a pointwise operation, which then takes all rows at once."""
    rank = len(step.result.shape) + 1
    return each(lambda x: x.view(len(x), *[1] * (rank - x.ndim), *x.shape[1:]), args)


def _row(row: int, value: Tensor) -> Tensor:
    return value[row % len(value)]


def by_row(step: Step, args: Args) -> Any:
    rows = max(len(value) for _, value in pairs(step, args))
    results = [call(step, each(partial(_row, row), args)) for row in range(rows)]
    if isinstance(results[0], Tensor):
        return torch.stack(results)
    return tuple(None if r[0] is None else torch.stack(r) for r in zip(*results, strict=True))


def doubts(value: Tensor) -> Tensor:
    """Where a sample may be anything, although the exact value is a number."""
    return value.isnan().any(0) & ~value[0].isnan()


def varies(value: Tensor) -> Tensor:
    return (value[1:] != value[0]).any(0)
