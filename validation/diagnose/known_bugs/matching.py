"""Tries the known bugs on a kernel's wrong output."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.errors import UsageError
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.check.calling import DefinitionError
from kernelproof.validation.check.defining import OpDefinition
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.diagnose.known_bugs import numeric
from kernelproof.validation.diagnose.known_bugs.wrong_output import WrongOutput

_CHEAP_ELEMENTS = 20_000
_WIDEST = Arithmetic(
    accumulate="BF16", dequantize_first=True, requantization="fixed", fast_math=True
)
# A bug's score falls by one for each failure that contradicts it.
_WEIGHT_OF_A_MATCH, _RETIRED, _ESTABLISHED = 3, -12, 60


class BugMatcher:
    """For one kernel. It stops trying the bugs that the kernel's failures keep contradicting."""

    def __init__(self) -> None:
        self._scores: Counter[str] = Counter()

    def matches(
        self, prepared: PreparedCase, mismatch: Mismatch, arithmetic: Arithmetic
    ) -> dict[str, bool]:
        """For each bug that makes a difference here, whether it gives the kernel's output."""
        found = {}
        for bug in self._worth_trying(prepared):
            match = reproduces(bug, prepared, mismatch, arithmetic)
            if match is not None:
                found[bug] = match
                self._scores[bug] += _WEIGHT_OF_A_MATCH if match else -1
            if match and self._scores[bug] >= _ESTABLISHED:
                break
        return found

    def _worth_trying(self, prepared: PreparedCase) -> list[str]:
        """The best come first, and a large case is spent only on those that have matched."""
        bugs = dict.fromkeys([*prepared.definition.known_bugs, *numeric.BUGS])
        least = 1 if prepared.case.size > _CHEAP_ELEMENTS and self._scores else _RETIRED
        return sorted((b for b in bugs if self._scores[b] >= least), key=lambda b: -self._scores[b])


def reproduces(
    bug: str, prepared: PreparedCase, mismatch: Mismatch | None, arithmetic: Arithmetic
) -> bool | None:
    """Whether a bug gives the kernel's output; None if it is no different from the reference."""
    if mismatch is None or not mismatch.wrong.size:
        return None
    right, differs = mismatch.expected, False
    # A reference need not be able to do what a bug asks of it.
    with np.errstate(all="ignore"), suppress(UsageError):
        for result in _results(bug, prepared.definition, mismatch, arithmetic):
            differs = differs or result is False
            for variant in [result] if isinstance(result, Expected) else result or []:
                admitted = variant.admits(mismatch.actual) | right.untouched | right.free
                if admitted.all() and np.any(mismatch.wrong & ~np.asarray(variant.free)):
                    return True
                differs = differs or _differ(variant, right)
    return False if differs else None


@lru_cache(maxsize=5_000)
def would_fail(bug: str, case_id: str, seed: int, loosened: bool = False) -> bool:
    """Whether every form of a bug gives a wrong output here. False where that cannot be told.

    For a kernel whose facts have `loosened` its bounds, it must be wrong under any such facts.
    """
    arithmetic = _WIDEST if loosened else Arithmetic()
    # A stored run may speak of an op, a generator or a file that is not at hand.
    with np.errstate(all="ignore"), suppress(UsageError, OSError):
        case = Case.parse(case_id)
        if bug in numeric.WIDENING or case.size > _CHEAP_ELEMENTS or not case.outputs[0].size:
            return False
        prepared = PreparedCase(case, inputs_of(case, seed))
        piece, _, right = next(prepared.expectations(arithmetic))
        passed = Mismatch(piece, 0, right, right.value, np.zeros(right.value.shape, bool))
        results = list(_results(bug, prepared.definition, passed, arithmetic))
        forms = [
            form for r in results for form in ([r] if isinstance(r, Expected) else r or [None])
        ]
        return bool(forms) and all(form and _are_apart(form, right) for form in forms)
    return False


def _are_apart(variant: Expected, right: Expected) -> bool:
    """Whether for some element no value is legal under both."""
    shared = right.admits(variant.value) | variant.admits(right.value) | right.untouched
    if variant.lo is not None and right.lo is not None:
        shared = shared | ((variant.lo <= right.hi) & (right.lo <= variant.hi))
    return not np.all(shared)


def _results(
    bug: str, definition: OpDefinition, mismatch: Mismatch, arithmetic: Arithmetic
) -> Iterator[Any]:
    """What each form of the bug gives, in the manner of a `NumericBug`."""
    piece, own = mismatch.piece, definition.known_bugs.get(bug, ())
    for reference in own if isinstance(own, Sequence) else [own]:
        wrong = attrs.evolve(definition, reference=reference)
        try:
            yield wrong.expected(piece, arithmetic)[mismatch.output]
        except DefinitionError:  # it gives None where it does not apply
            yield None
    if bug in numeric.BUGS:
        failure = WrongOutput(
            piece, arithmetic, mismatch.expected, mismatch.actual, definition.expected
        )
        yield numeric.BUGS[bug](failure)


def _differ(variant: Expected, right: Expected) -> bool:
    if not np.all(right.admits(variant.value) | right.untouched):
        return True
    ends = [(v, r) for v, r in ((variant.lo, right.lo), (variant.hi, right.hi)) if v is not None]
    return any(r is not None and np.any(np.abs(v - r) > 0) for v, r in ends)
