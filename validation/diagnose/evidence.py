"""The statements about its cause that one failure bears out or contradicts."""

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.judging import INCONSISTENT_TIES
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.problem import Problem
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.elements import patterns
from kernelproof.validation.diagnose.known_bugs import matching

REPRODUCED = "reproduced by a definition that "
"""Starts each statement about a rival definition."""


class Witness:
    """Gathers evidence on one kernel, and stops trying the rivals that it keeps contradicting."""

    def __init__(self) -> None:
        self._bugs = matching.BugMatcher()

    def evidence(
        self, problem: Problem, verdict: Verdict, arithmetic: Arithmetic
    ) -> dict[str, bool]:
        found = dict.fromkeys(verdict.clues, True)
        if verdict.outcome is Outcome.OUT_OF_BOUNDS:
            return found | (_of_a_breach(verdict.breach) if verdict.breach else {})
        mismatch = verdict.mismatch
        if mismatch is None or verdict.outcome is Outcome.UNSTABLE:
            return found
        if len(problem.pieces) > 1:
            return found | _of_a_large_case(problem, mismatch)
        written = verdict.outcome is Outcome.MISMATCH
        found |= patterns(mismatch, written)
        if not written or INCONSISTENT_TIES in found:
            return found
        matches = self._bugs.matches(problem, mismatch, arithmetic)
        return found | {REPRODUCED + bug: match for bug, match in matches.items()}


def reproduces(
    statement: str, problem: Problem, verdict: Verdict, arithmetic: Arithmetic
) -> bool | None:
    bug = statement.removeprefix(REPRODUCED)
    return matching.reproduces(bug, problem, verdict.mismatch, arithmetic)


def _of_a_breach(breach: Breach) -> dict[str, bool]:
    reads = breach.access == "read" or breach.of_input
    verb = "writes" if breach.access == "write" else "reads" if reads else "reads or writes"
    place = {
        "before": "before the start of",
        "after": "past the end of",
        "between": "in the padding between the rows of",
    }[breach.side]
    return {f"{verb} {place} {breach.tensor}": True}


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
