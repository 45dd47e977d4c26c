"""Values for a large case whose results can be checked, in every element, at little cost.

Where an op treats the items of a batch independently, the batch holds a few distinct items over
and over, in blocks that each have an order of their own. The reference judges the first block, and
any other that does not give the same bits for the same item.
"""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.dtypes import Array, bits_of
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.fixtures.randomness import Random
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.defining import axes_of, definition_of
from kernelproof.validation.check.independence import is_independent
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.poison import poisoned_outputs
from kernelproof.validation.check.preparing import EXACT, PreparedCase
from kernelproof.validation.check.verdict import Verdict

_JUDGED_WHOLE = 1 << 22  # elements in a case that the reference takes about a second for
_BLOCK_ELEMENTS = 1 << 19
_LEAST_BLOCK = 3  # items; these have enough orders for a wrong batch index to show
_CACHE_LINE = 64


@attrs.frozen(eq=False)
class Repetition:
    """How the large tensors are made from a block's. Without an `order` they are the same."""

    batched: tuple[bool, ...]
    """For each input, whether its first axis is the batch."""
    order: Array | None = None
    """For each item of the batch, the item of the block that it repeats."""

    def inputs(self, block: Sequence[Array]) -> list[Array]:
        return [self.spread(a) if b else a for a, b in zip(block, self.batched, strict=True)]

    def spread(self, array: Array) -> Array:
        return array if self.order is None else array[self.order]

    def distinct_blocks(self, outputs: Sequence[Array]) -> Iterator[tuple[int, Sequence[Array]]]:
        """The first block and each that differs from it, with its start, in the first's order."""
        if self.order is None:
            yield 0, outputs
            return
        size = self.order.max() + 1
        yield 0, [output[:size] for output in outputs]
        for start in range(size, len(self.order), size):
            items, here = self.order[start : start + size], slice(start, start + size)
            if all(np.array_equal(bits_of(o[here]), bits_of(o[items])) for o in outputs):
                continue
            block = [output[:size].copy() for output in outputs]
            for part, output in zip(block, outputs, strict=True):
                part[items] = output[here]
            yield start, block


def _exact_outputs(block: PreparedCase) -> list[Array]:
    outputs = block.blank_outputs()
    # An estimate is dear, and its exact values are the same under any arithmetic.
    arithmetic = Arithmetic() if block.case.op.estimated else EXACT
    for piece, index, expected in block.expectations(arithmetic):
        outputs[index][piece.window] = expected.value
    return outputs


@attrs.frozen(eq=False)
class Exercise:
    """What a peer needs of a workload. It is small enough to send to another process."""

    case: Case
    repetition: Repetition
    block_inputs: list[Array]
    block_outputs: list[Array]


class Workload:
    def __init__(self, case: Case, seed: int) -> None:
        self.case = case
        self._block, self.exercise = _repeated(case, seed) or _whole(case, seed)
        self._inputs = self.exercise.repetition.inputs(self.exercise.block_inputs)

    def check(self, kernel: Kernel, worker: Worker, timeout: float) -> Verdict:
        """Run a kernel between fences and judge it. The worker then holds it, ready to be timed."""
        case, repetition = self.case, self.exercise.repetition
        arithmetic = worker.info.arithmetic.overridden(kernel.facts)
        poison = poisoned_outputs(self._block, arithmetic, 0)
        apart = case.in_place is None
        contents = [*self._inputs, *map(repetition.spread, poison if apart else poison[1:])]
        alignment = max(kernel.alignment, worker.info.buffer_alignment, _CACHE_LINE)
        placement = Placement(alignment=alignment, overread=kernel.overread)
        execution = worker.run(kernel, case, contents, placement, timeout, hold=True)
        reply = execution.reply
        if reply.outcome is not Outcome.PASSED:
            return Verdict(reply.outcome, reply.message)
        for start, outputs in repetition.distinct_blocks(execution.arrays):
            verdict = judge(self._block, arithmetic, outputs, poison if apart else None)
            if verdict.outcome is Outcome.PASSED:
                continue
            if self._block.dispute:
                return Verdict(Outcome.REFERENCE_DISPUTED, self._block.dispute)
            where = f"in the block from batch item {start} on, which repeats the first: "
            return Verdict(verdict.outcome, where * bool(start) + verdict.message)
        return Verdict(Outcome.PASSED, variant=reply.variant)


def _whole(case: Case, seed: int) -> tuple[PreparedCase, Exercise]:
    block = PreparedCase(case, inputs_of(case, seed))
    inputs = [tensor.array for tensor in block.whole.inputs]
    return block, Exercise(case, Repetition((False,) * len(inputs)), inputs, _exact_outputs(block))


def _repeated(case: Case, seed: int) -> tuple[PreparedCase, Exercise] | None:
    """The batch is the first axis of the first input, if it is also that of every output."""
    if case.data or case.size <= _JUDGED_WHOLE:
        return None
    axes = axes_of(case)
    axis = (*axes.names[0], "")[0]
    places = [names.index(axis) if axis in names else None for names in axes.names]
    if (
        axis not in axes.free
        or any(places)
        or not is_independent(definition_of(case.op), case, axis)
    ):
        return None
    batch = axes.sizes[axis]
    size = max(_LEAST_BLOCK, _BLOCK_ELEMENTS * batch // case.size)
    several = case.varied(axes.shapes(case.op, {axis: size}))
    if size >= batch or any(spec.shape[:1] != (size,) for spec in several.outputs):
        return None
    block = PreparedCase(several, inputs_of(several, seed))
    keys = Random(f"{seed} order").bits((batch // size, size))
    order = np.concatenate([np.arange(size), keys.argsort().ravel()])[:batch]
    batched = tuple(
        few.shape != all_.shape for few, all_ in zip(several.inputs, case.inputs, strict=True)
    )
    inputs = [tensor.array for tensor in block.whole.inputs]
    return block, Exercise(case, Repetition(batched, order), inputs, _exact_outputs(block))
