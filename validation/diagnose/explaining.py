"""Adds clues to each failure. The first of each kind is confirmed, shrunk and shown."""

import time
from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase, prepare
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.confirming import needed_history
from kernelproof.validation.diagnose.details import detail_of
from kernelproof.validation.diagnose.evidence import clues_of
from kernelproof.validation.diagnose.known_bugs.matching import BugMatcher, reproduces
from kernelproof.validation.diagnose.known_bugs.numeric import WIDENING
from kernelproof.validation.diagnose.known_bugs.trials import ConventionTrials
from kernelproof.validation.diagnose.probing import fails_without_rounding
from kernelproof.validation.diagnose.shrinking import shrink
from kernelproof.validation.session.clues import Clue, ClueKind
from kernelproof.validation.session.replay import replay_line
from kernelproof.validation.session.results import NOT_FINITE, Recurs, Result

_MOST_SHRUNK = 8  # kinds of failure, for one kernel
_MOST_SHRUNK_ELEMENTS = 20_000_000
_PATIENCE_SECONDS = 20  # for shrinking with slow checks, over all failures of one kernel
_HANG_SECONDS = 1.5  # enough once the kernel is built, for cases smaller than one that has hung
_SECONDS_ON_SORTING = 10  # for telling which failures of a kernel with a memory stand alone


def _symptom(failure: Result | Verdict) -> object:
    """What tells failures apart when no clue names their cause."""
    gravity = failure.gravity or 0
    return failure.origin, failure.output, gravity > 1, gravity == NOT_FINITE


class Explainer:
    """For the failures of one kernel."""

    def __init__(self, kernel: Kernel, timeout: float) -> None:
        self._kernel = kernel
        self._timeout = timeout
        self._bugs = BugMatcher()
        self._conventions = ConventionTrials(kernel)
        self._confirmed: set[object] = set()
        self._shrunk: set[tuple[Outcome, object]] = set()
        self._not_alone: dict[Outcome, Recurs] = {}
        self._seconds_left = float(_SECONDS_ON_SORTING)
        self._patience = float(_PATIENCE_SECONDS)

    def explained(
        self,
        result: Result,
        prepared: PreparedCase,
        verdict: Verdict,
        worker: Worker,
        history: Sequence[Case],
    ) -> Result:
        """`history` is what the worker had run before."""
        fails_after = partial(self._fails_after, worker, prepared, result.seed)
        if (recurs := self._not_alone.get(result.outcome)) and history:
            start = time.monotonic()
            alone = self._seconds_left > 0 and fails_after([])
            self._seconds_left -= time.monotonic() - start
            if not alone:
                return attrs.evolve(result, recurs=recurs, replay="")
            history = []
        arithmetic = worker.info.arithmetic.overridden(self._kernel.facts)
        clues = self._tested_clues(prepared, verdict, worker, arithmetic)
        causes = [c for c in clues if c.holds and c.kind in (ClueKind.BUG, ClueKind.CAUSE)]
        reasons: Sequence[object] = causes or (_symptom(verdict),)
        kinds = [(result.outcome, reason) for reason in reasons]
        kind = worker.target, _symptom(verdict), frozenset(kinds)
        # Without a known cause, errors in a new place may be a second fault.
        places = [] if causes else [c.kind if c.lanes else c for c in clues if c.holds]
        aspects = {(kind, place) for place in (None, *places)}
        if aspects <= self._confirmed:
            return attrs.evolve(result, clues=clues)
        needed = needed_history(history, fails_after)
        if needed != []:
            return self._after_others(result, prepared, verdict, needed)
        self._confirmed |= aspects
        found = detail_of(prepared, verdict, result.replay)
        result = attrs.evolve(result, clues=clues, recurs=Recurs.ALONE, found=found)
        if self._shrunk.intersection(kinds) or len(self._shrunk) >= _MOST_SHRUNK:
            return result
        self._shrunk.add(kinds[0])
        if result.outcome is Outcome.BUILD_FAILED or prepared.case.size > _MOST_SHRUNK_ELEMENTS:
            return result
        return self._with_smallest(result, prepared, worker, causes[0] if causes else None)

    def _tested_clues(
        self, prepared: PreparedCase, verdict: Verdict, worker: Worker, arithmetic: Arithmetic
    ) -> tuple[Clue, ...]:
        """Declaring a narrow type would hide any other small error, so that advice is tested."""
        clues = tuple(clues_of(prepared, verdict, arithmetic, self._bugs))
        clues += tuple(self._conventions.clues(prepared, verdict, worker, self._timeout))
        if not any(clue.holds and clue.bug in WIDENING for clue in clues):
            return clues
        check = partial(check_case, self._kernel, worker, timeout=self._timeout)
        with np.errstate(all="ignore"):
            if not fails_without_rounding(prepared, arithmetic, check):
                return clues
        return tuple(attrs.evolve(c, holds=False) if c.bug in WIDENING else c for c in clues)

    def _fails_after(
        self, worker: Worker, prepared: PreparedCase, seed: int, earlier: Sequence[Case]
    ) -> bool:
        with worker.twin() as fresh:
            for case in earlier:
                check_case(self._kernel, fresh, prepare(case, seed), self._timeout)
            return check_case(self._kernel, fresh, prepared, self._timeout).outcome.failed

    def _after_others(
        self,
        result: Result,
        prepared: PreparedCase,
        verdict: Verdict,
        needed: Sequence[Case] | None,
    ) -> Result:
        """The case alone does not explain such a failure, so neither can clues from it."""
        recurs = self._not_alone[result.outcome] = Recurs.AFTER_OTHERS if needed else Recurs.RARELY
        replay = self._replay_line(result, prepared.case, needed or ())
        found = detail_of(prepared, verdict, replay)
        return attrs.evolve(result, recurs=recurs, replay=replay, found=found)

    def _with_smallest(
        self, result: Result, prepared: PreparedCase, worker: Worker, cause: Clue | None
    ) -> Result:
        arithmetic = worker.info.arithmetic.overridden(self._kernel.facts)

        def fails_alike(where: Worker, timeout: float, candidate: PreparedCase) -> Verdict | None:
            try:
                other = check_case(self._kernel, where, candidate, timeout)
            except UsageError:  # a user's op or `where` may not be meant for such a shape
                return None
            if other.outcome is not result.outcome:
                return None
            if cause is None:
                alike = _symptom(other) == _symptom(result)
            elif cause.bug:
                alike = bool(reproduces(cause.bug, candidate, other.mismatch, arithmetic))
            else:
                alike = cause in other.clues
            return other if alike else None

        hangs = result.outcome is Outcome.TIMED_OUT
        brief = min(self._timeout, _HANG_SECONDS) if hangs else self._timeout
        with worker.twin() as spare:
            until = time.monotonic() + self._patience
            smallest = shrink(prepared, result.seed, partial(fails_alike, spare, brief), until)
            self._patience = until - time.monotonic()
            spare.stop()  # the last word has a new process, and the whole deadline
            verdict = smallest and fails_alike(spare, self._timeout, smallest[0])
        if not (smallest and verdict):
            return result
        replay = self._replay_line(result, smallest[0].case)
        # What the smallest case shows counts as well, above all where it contradicts the first.
        small = list(clues_of(smallest[0], verdict, arithmetic))
        clues = {
            clue.statement: clue
            for clue in (*result.clues, *small)
            if clue in result.clues or clue.kind is ClueKind.OBSERVATION
        }
        clues |= {clue.statement: clue for clue in small if not clue.holds}
        shrunk = detail_of(smallest[0], verdict, replay)
        return attrs.evolve(result, clues=tuple(clues.values()), shrunk=shrunk)

    def _replay_line(self, result: Result, case: Case, after: Sequence[Case] = ()) -> str:
        where = self._kernel, result.backend, case, result.seed
        return replay_line(*where, self._timeout, after, result.configurations)
