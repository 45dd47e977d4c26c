"""Shrinks a failing case to the smallest that fails in the same way."""

import time
from collections.abc import Callable
from itertools import takewhile

import attrs

from kernelproof.case import DEFAULT_VALUES, Case
from kernelproof.fixtures.domains import is_legal
from kernelproof.notation import format_numbers
from kernelproof.validation.check.problem import Problem, problem_of
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.shrinking import shapes, values

_SECONDS = 6
_MOST_LITERALS = 600  # what a replay line can hold and stay usable


def shrink(
    problem: Problem, seed: int, fails_alike: Callable[[Problem], Verdict | None]
) -> tuple[Problem, Verdict] | None:
    """A smaller problem that its id and the seed reproduce, with its verdict."""
    deadline = time.monotonic() + _SECONDS
    tried: set[object] = set()

    def is_new_failure(candidate: Problem) -> bool:
        key = candidate.case.id, *(hash(t.array.tobytes()) for t in candidate.question.inputs)
        new = key not in tried
        tried.add(key)
        inputs = enumerate(candidate.question.inputs)
        legal = new and all(is_legal(candidate.case, index, tensor) for index, tensor in inputs)
        return legal and fails_alike(candidate) is not None

    def exhaust(problem: Problem, step: shapes.Step) -> Problem:
        while True:
            in_time = takewhile(lambda _: time.monotonic() < deadline, step(problem))
            smaller = next((c for c in in_time if c and is_new_failure(c)), None)
            if smaller is None:
                return problem
            problem = smaller

    smallest, before = problem, None
    while smallest is not before:
        before = smallest
        for step in shapes.STEPS:
            smallest = exhaust(smallest, step)
    if _fits_a_line(smallest):
        counted = next(filter(is_new_failure, values.counted(smallest)), None)
        smallest = counted or exhaust(smallest, values.plainer)
    for case in _spelled_out(smallest):
        final = problem_of(case, seed)
        if verdict := fails_alike(final):
            return final, verdict
    return None


def _fits_a_line(problem: Problem) -> bool:
    return sum(spec.size for spec in problem.case.inputs) <= _MOST_LITERALS


def _spelled_out(problem: Problem) -> list[Case]:
    """The case with its values as literals or, if they are too many, from a generator."""
    case = attrs.evolve(problem.case, name="", data=())
    if not _fits_a_line(problem):
        return [attrs.evolve(case, values=v) for v in dict.fromkeys([case.values, DEFAULT_VALUES])]
    data = tuple(format_numbers(tensor.array.ravel()) for tensor in problem.question.inputs)
    return [attrs.evolve(case, values=DEFAULT_VALUES, data=data)]
