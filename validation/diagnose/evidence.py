"""The statements about its cause that one failure bears out or contradicts."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.check.judging import INCONSISTENT_TIES, Verdict
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.problem import Problem
from kernelproof.validation.diagnose.elements import patterns
from kernelproof.validation.diagnose.known_bugs import numeric
from kernelproof.validation.diagnose.known_bugs.trial import Rival, Trial

REPRODUCED = "reproduced by a definition that "
"""Starts each statement about a rival definition."""
_CHEAP_ELEMENTS = 20_000
# A rival's standing falls by one for each failure that contradicts it.
_WEIGHT_OF_A_MATCH, _RETIRED, _ESTABLISHED = 3, -12, 60
_STRAYED = re.compile(r"(wrote)?.*? byte offset -?\d+ of (.+?), (before its start|past its end|in)")


class Witness:
    """Gathers evidence on one kernel, and stops trying the rivals that it keeps contradicting."""

    def __init__(self) -> None:
        self._standing: Counter[str] = Counter()

    def evidence(
        self, problem: Problem, verdict: Verdict, arithmetic: Arithmetic
    ) -> dict[str, bool]:
        found = dict.fromkeys(verdict.clues, True)
        if verdict.outcome is Outcome.OUT_OF_BOUNDS:
            return found | _of_a_breach(verdict.message)
        mismatch = verdict.mismatch
        if mismatch is None or verdict.outcome is Outcome.UNSTABLE:
            return found
        if len(problem.pieces) > 1:
            return found | _of_a_large_case(problem, mismatch)
        written = verdict.outcome is Outcome.MISMATCH
        found |= patterns(mismatch, written)
        if not written or INCONSISTENT_TIES in found:
            return found
        for words in self._worth_trying(problem):
            borne_out = reproduces(REPRODUCED + words, problem, verdict, arithmetic)
            if borne_out is not None:
                found[REPRODUCED + words] = borne_out
                self._standing[words] += _WEIGHT_OF_A_MATCH if borne_out else -1
            if borne_out and self._standing[words] >= _ESTABLISHED:
                break
        return found

    def _worth_trying(self, problem: Problem) -> list[str]:
        """The best rivals come first, and a large case is spent only on those that have matched."""
        rivals = dict.fromkeys([*problem.record.rivals, *numeric.RIVALS])
        least = 1 if problem.case.size > _CHEAP_ELEMENTS and self._standing else _RETIRED
        standing = self._standing
        return sorted((w for w in rivals if standing[w] >= least), key=lambda w: -standing[w])


def reproduces(
    statement: str, problem: Problem, verdict: Verdict, arithmetic: Arithmetic
) -> bool | None:
    """Whether a rival gives the kernel's output; None if it is no different from the reference."""
    mismatch, words = verdict.mismatch, statement.removeprefix(REPRODUCED)
    if mismatch is None or mismatch.output or not mismatch.wrong.size:
        return None
    right = mismatch.expected
    trial = Trial(mismatch.question, arithmetic, right, mismatch.actual, problem.record.expected)
    rivals: list[Rival] = [r[words] for r in (problem.record.rivals, numeric.RIVALS) if words in r]
    differs = False
    # A user's reference need not be able to do what a rival asks of it.
    with np.errstate(all="ignore"), suppress(UsageError):
        for result in (rival(trial) for rival in rivals):
            differs = differs or result is False
            for variant in [result] if isinstance(result, Expected) else result or []:
                admitted = variant.admits(mismatch.actual) | right.untouched | right.free
                if admitted.all() and np.any(mismatch.wrong & ~np.asarray(variant.free)):
                    return True
                differs = differs or _differ(variant, right)
    return False if differs else None


def _differ(variant: Expected, right: Expected) -> bool:
    if not np.all(right.admits(variant.value) | right.untouched):
        return True
    ends = [(v, r) for v, r in ((variant.lo, right.lo), (variant.hi, right.hi)) if v is not None]
    return any(r is not None and np.any(np.abs(v - r) > 0) for v, r in ends)


def _of_a_breach(message: str) -> dict[str, bool]:
    match = _STRAYED.match(message)
    if not match:
        return {}
    wrote, tensor, side = match.groups()
    place = {"in": "in the padding between the rows of", "past its end": "past the end of"}
    verb = "writes" if wrote else "reads" if "input" in tensor else "reads or writes"
    return {f"{verb} {place.get(side, 'before the start of')} {tensor}": True}


def _of_a_large_case(problem: Problem, mismatch: Mismatch) -> dict[str, bool]:
    """Pieces are judged in order, so the first wrong element is close to the first of all."""
    place = np.add(mismatch.question.origin, mismatch.first_place)
    share = (
        np.ravel_multi_index(tuple(place), problem.case.outputs[0].shape)
        / problem.case.outputs[0].size
    )
    largest = max(spec.size for spec in problem.case.tensors)
    words = "right until an index passes 2^31, the limit of a signed 32-bit integer"
    return {words: bool(0.99 * 2**31 <= share * largest <= 1.01 * 2**31)} if largest > 2**31 else {}
