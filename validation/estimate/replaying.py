"""Replays a tape in float64, once exactly and once for each sample of rounding errors."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import SAMPLES, Noise
from kernelproof.validation.estimate.rules import only_moves, rule_for
from kernelproof.validation.estimate.rules.rows import Args, each, varies
from kernelproof.validation.estimate.tape import Ref, Step, Tape

_HOST_ELEMENTS = 2**25  # in the largest value of a pass, which then takes 256 MiB
_GPU_SHARES = 64  # so many of its largest value would fill a GPU; a backward pass holds a dozen


def passes(tape: Tape, noise: Noise) -> Iterator[list[Tensor]]:
    """The rows of each result, for as many samples at a time as fit in memory."""
    room = _HOST_ELEMENTS
    if noise.device.type == "cuda":
        room = torch.cuda.get_device_properties(noise.device).total_memory // (8 * _GPU_SHARES)
    count = SAMPLES
    while count > 1 and (1 + count) * max(tape.sizes, default=0) > room:
        count //= 2
    noise.computed_with = _computed_with(tape.steps)
    for first in range(0, SAMPLES, count):
        noise.samples = range(first, first + count)
        yield _replay(tape, noise)


def _computed_with(steps: Sequence[Step]) -> set[int]:
    """The storages whose values go into arithmetic, rather than only into a result."""
    used: set[int] = set()
    for step in reversed(steps):
        if not only_moves(step) or step.result.storage in used:
            used.update(operand.storage for operand in step.operands)
    return used


def _replay(tape: Tape, noise: Noise) -> list[Tensor]:
    touched = [{ref.storage for ref in (*s.operands, *s.results) if ref} for s in tape.steps]
    last_use = {storage: number for number, some in enumerate(touched) for storage in some}
    last_use |= {result.storage: len(touched) for result in tape.results}
    memory: dict[int, Tensor] = {}
    for number, step in enumerate(tape.steps):
        rule = rule_for(step, [ref.dtype for ref in step.results if ref])
        assert rule is not None
        noise.begin(number)
        values = rule(step, _arguments(step, memory, noise), noise)
        several = values if isinstance(values, tuple | list) else (values,)
        for ref, value in zip(step.results, several, strict=True):
            if ref is not None:
                _write(memory, ref, _settled(ref, value, noise), tape.sizes[ref.storage])
        for storage in touched[number]:
            if last_use[storage] == number:
                del memory[storage]
    return [result.within(memory[result.storage]) for result in tape.results]


def _arguments(step: Step, memory: dict[int, Tensor], noise: Noise) -> Args:
    args = each(lambda ref: ref.within(memory[ref.storage]), dict(step.args), Ref)
    args.pop("memory_format", None)
    if getattr(args.get("dtype"), "is_floating_point", False):
        args["dtype"] = torch.float64
    if "device" in args:
        args["device"] = noise.device
    return args


def _settled(ref: Ref, value: Tensor, noise: Noise) -> Tensor:
    """In the form that `noise.py` describes."""
    if value.numel() != len(value) * math.prod(ref.shape):
        # The shape depends on the data, and the recorded run decided an edge the other way.
        zeros = torch.zeros(1, *ref.shape, dtype=torch.float64, device=noise.device)
        return noise.doubted(zeros, zeros[0] == 0)
    value = value.reshape(len(value), *ref.shape)
    if ref.dtype.is_floating_point or (len(value) > 1 and varies(value).any()):
        return value.double()
    return value[:1].to(ref.dtype)


def _write(memory: dict[int, Tensor], ref: Ref, value: Tensor, size: int) -> None:
    rows = memory.get(ref.storage)
    if rows is None and value.is_contiguous() and value[0].numel() == size:
        rows = value.view(len(value), size)
        if ref.within(rows).is_contiguous():
            memory[ref.storage] = rows
            return
        rows = None
    if rows is None:
        rows = value.new_zeros(len(value), size)
    elif len(rows) < len(value) or (value.is_floating_point() and not rows.is_floating_point()):
        rows = rows.double().expand(max(len(rows), len(value)), size).contiguous()
    ref.within(rows).copy_(value)
    memory[ref.storage] = rows
