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

_SECONDS_ON_SHAPES, _SECONDS_ON_VALUES = 5, 3
_LEAST_TRIES = 60  # slow checks get so many, for as long as the caller has patience
_MOST_LITERALS = 600  # what a replay line can hold and stay readable
_MOST_PLAIN_LITERALS = 10_000  # where no generator gives a failure; most of these become 0


class _Deadline:
    """Its clock starts after the first try, which may have to start a worker."""

    def __init__(self, seconds: float, patient_until: float) -> None:
        self._patient_until = patient_until
        self._seconds, self._tries, self._start = seconds, 0, time.monotonic()

    def count(self, tries: int) -> None:
        self._start = self._start if self._tries else time.monotonic()
        self._tries += tries

    @property
    def has_passed(self) -> bool:
        now = time.monotonic()
        may_go_on = self._tries < _LEAST_TRIES and now < self._patient_until
        return now - self._start > self._seconds and not may_go_on


def shrink(
    prepared: PreparedCase,
    seed: int,
    fails_alike: Callable[[PreparedCase], Verdict | None],
    patient_until: float,
) -> tuple[PreparedCase, Verdict] | None:
    """A smaller case that its id and the seed reproduce, with its verdict."""
    deadline = _Deadline(_SECONDS_ON_SHAPES, patient_until)
    tried: set[object] = set()

    def is_new_failure(candidate: PreparedCase) -> bool:
        if deadline.has_passed:
            return False
        key = candidate.case.id, *(hash(t.array.tobytes()) for t in candidate.whole.inputs)
        new = key not in tried
        tried.add(key)
        inputs = enumerate(candidate.whole.inputs)
        legal = new and all(is_legal(candidate.case, index, tensor) for index, tensor in inputs)
        fails = legal and fails_alike(candidate) is not None
        deadline.count(legal)
        return fails

    def exhaust(prepared: PreparedCase, step: shapes.Step) -> PreparedCase:
        while True:
            in_time = takewhile(lambda _: not deadline.has_passed, step(prepared))
            smaller = next((c for c in in_time if c and is_new_failure(c)), None)
            if smaller is None:
                return prepared
            prepared = smaller

    def first_failure(cases: list[Case]) -> tuple[PreparedCase, Verdict] | None:
        finals = (prepare(case, seed) for case in cases)
        return next(((f, verdict) for f in finals if (verdict := fails_alike(f))), None)

    smallest, before = prepared, None
    while smallest is not before:
        before = smallest
        for step in shapes.STEPS:
            smallest = exhaust(smallest, step)
    case = attrs.evolve(smallest.case, name="", data=())
    count = sum(tensor.array.size for tensor in smallest.whole.inputs)
    drawn = [attrs.evolve(case, values=v) for v in dict.fromkeys([case.values, DEFAULT_VALUES])]
    if count > _MOST_LITERALS and (found := first_failure(drawn)):
        return found
    if count > _MOST_PLAIN_LITERALS:
        return None
    deadline = _Deadline(_SECONDS_ON_VALUES, patient_until)
    counted = next(filter(is_new_failure, values.counted(smallest)), None)
    smallest = counted or values.plainest(smallest, is_new_failure)
    data = tuple(format_numbers(tensor.array.ravel()) for tensor in smallest.whole.inputs)
    return first_failure([attrs.evolve(case, values=DEFAULT_VALUES, data=data)])
