"""Shrinks a failing case to the smallest that fails in the same way."""

import time
from collections.abc import Callable
from itertools import takewhile

import attrs

from kernelproof.case import DEFAULT_VALUES, Case
from kernelproof.fixtures.domains import is_legal
from kernelproof.notation import format_numbers
from kernelproof.validation.check.preparing import PreparedCase, prepare
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.shrinking import shapes, values

_SECONDS = 6
_MOST_LITERALS = 600  # what a replay line can hold and stay usable


def shrink(
    prepared: PreparedCase, seed: int, fails_alike: Callable[[PreparedCase], Verdict | None]
) -> tuple[PreparedCase, Verdict] | None:
    """A smaller case that its id and the seed reproduce, with its verdict."""
    deadline = time.monotonic() + _SECONDS
    tried: set[object] = set()

    def is_new_failure(candidate: PreparedCase) -> bool:
        key = candidate.case.id, *(hash(t.array.tobytes()) for t in candidate.whole.inputs)
        new = key not in tried
        tried.add(key)
        inputs = enumerate(candidate.whole.inputs)
        legal = new and all(is_legal(candidate.case, index, tensor) for index, tensor in inputs)
        return legal and fails_alike(candidate) is not None

    def exhaust(prepared: PreparedCase, step: shapes.Step) -> PreparedCase:
        while True:
            in_time = takewhile(lambda _: time.monotonic() < deadline, step(prepared))
            smaller = next((c for c in in_time if c and is_new_failure(c)), None)
            if smaller is None:
                return prepared
            prepared = smaller

    smallest, before = prepared, None
    while smallest is not before:
        before = smallest
        for step in shapes.STEPS:
            smallest = exhaust(smallest, step)
    if _fits_a_line(smallest):
        counted = next(filter(is_new_failure, values.counted(smallest)), None)
        smallest = counted or exhaust(smallest, values.plainer)
    for case in _spelled_out(smallest):
        final = prepare(case, seed)
        if verdict := fails_alike(final):
            return final, verdict
    return None


def _fits_a_line(prepared: PreparedCase) -> bool:
    return sum(spec.size for spec in prepared.case.inputs) <= _MOST_LITERALS


def _spelled_out(prepared: PreparedCase) -> list[Case]:
    """The case with its values as literals or, if they are too many, from a generator."""
    case = attrs.evolve(prepared.case, name="", data=())
    if not _fits_a_line(prepared):
        return [attrs.evolve(case, values=v) for v in dict.fromkeys([case.values, DEFAULT_VALUES])]
    data = tuple(format_numbers(tensor.array.ravel()) for tensor in prepared.whole.inputs)
    return [attrs.evolve(case, values=DEFAULT_VALUES, data=data)]
