"""The statements about its cause that one failure bears out or contradicts."""

from collections.abc import Iterator

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.elements import regions
from kernelproof.validation.diagnose.known_bugs.matching import BugMatcher
from kernelproof.validation.session.clues import Clue, ClueKind


def clues_of(
    prepared: PreparedCase, verdict: Verdict, arithmetic: Arithmetic, bugs: BugMatcher | None = None
) -> Iterator[Clue]:
    yield from verdict.clues
    if verdict.breach:
        yield _of_a_breach(verdict.breach)
    mismatch = verdict.mismatch
    if mismatch is None or verdict.outcome in (Outcome.UNSTABLE, Outcome.OUT_OF_BOUNDS):
        return
    if len(prepared.pieces) > 1:
        yield from _of_a_large_case(prepared, mismatch)
        return
    written = verdict.outcome is Outcome.MISMATCH
    yield from regions(mismatch, written)
    if bugs and written and not any(clue.kind is ClueKind.CAUSE for clue in verdict.clues):
        for bug, holds in bugs.matches(prepared, mismatch, arithmetic).items():
            yield Clue(ClueKind.BUG, f"reproduced by a definition that {bug}", holds, bug=bug)


def _of_a_breach(breach: Breach) -> Clue:
    reads = breach.access == "read" or breach.of_input
    verb = "writes" if breach.access == "write" else "reads" if reads else "reads or writes"
    place = {
        "before": "before the start of",
        "after": "past the end of",
        "between": "in a gap between the elements of",
    }[breach.side]
    return Clue(ClueKind.OBSERVATION, f"{verb} {place} {breach.tensor}")


def _of_a_large_case(prepared: PreparedCase, mismatch: Mismatch) -> Iterator[Clue]:
    """Pieces are judged in order, so the first wrong element is close to the first of all."""
    output = prepared.case.outputs[mismatch.output]
    place = np.add(mismatch.piece.origin or 0, mismatch.first_place)
    share = np.ravel_multi_index(tuple(place), output.shape) / output.size
    if (largest := max(spec.size for spec in prepared.case.tensors)) > 2**31:
        words = "right until an index passes 2^31, the limit of a signed 32-bit integer"
        yield Clue(ClueKind.OBSERVATION, words, bool(abs(share * largest / 2**31 - 1) <= 0.01))
