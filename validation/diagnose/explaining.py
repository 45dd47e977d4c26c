"""Adds evidence to each failure, and exhibits to the first of each kind."""

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.declaration import Kernel
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_problem
from kernelproof.validation.check.judging import INCONSISTENT_TIES, Verdict
from kernelproof.validation.check.problem import Problem
from kernelproof.validation.diagnose.evidence import REPRODUCED, Witness, reproduces
from kernelproof.validation.diagnose.exhibits import exhibit
from kernelproof.validation.diagnose.findings import complaint
from kernelproof.validation.diagnose.shrinking import shrink
from kernelproof.validation.session.replay import replay_line
from kernelproof.validation.session.results import Result

_MOST_SHRUNK = 6  # kinds of failure, for one kernel
_MOST_SHRUNK_ELEMENTS = 20_000_000
_HANG_SECONDS = 1.5  # enough once the kernel is built, for cases smaller than one that has hung


class Explainer:
    """For the failures of one kernel."""

    def __init__(self, kernel: Kernel, timeout: float) -> None:
        self._kernel = kernel
        self._timeout = timeout
        self._witness = Witness()
        self._shown: set[tuple[Outcome, str]] = set()

    def explained(
        self, result: Result, problem: Problem, verdict: Verdict, arithmetic: Arithmetic
    ) -> Result:
        target = result.backend
        evidence = self._witness.evidence(problem, verdict, arithmetic)
        result = attrs.evolve(result, evidence=evidence)
        causes = [
            s for s in evidence if evidence[s] and s.startswith((REPRODUCED, INCONSISTENT_TIES))
        ]
        kinds = [(result.outcome, cause) for cause in causes or [complaint(result)]]
        if self._shown.intersection(kinds) or len(self._shown) >= _MOST_SHRUNK:
            return result
        self._shown.add(kinds[0])
        result = attrs.evolve(result, found=exhibit(problem, verdict, result.replay))
        if result.outcome is Outcome.BUILD_FAILED or problem.case.size > _MOST_SHRUNK_ELEMENTS:
            return result
        hangs = result.outcome is Outcome.TIMED_OUT
        brief = min(self._timeout, _HANG_SECONDS) if hangs else self._timeout

        def fails_alike(candidate: Problem, timeout: float = brief) -> Verdict | None:
            try:
                other = check_problem(self._kernel, target, candidate, timeout)
            except UsageError:  # a user's op or `where` may not be meant for such a shape
                return None
            if other.outcome is not verdict.outcome:
                return None
            if not causes:
                alike = complaint(attrs.evolve(result, message=other.message)) == complaint(result)
            elif causes[0] == INCONSISTENT_TIES:
                alike = INCONSISTENT_TIES in other.clues
            else:
                alike = bool(reproduces(causes[0], candidate, other, arithmetic))
            return other if alike else None

        smallest = shrink(problem, result.seed, fails_alike)
        # A slow build too can miss the brief deadline.
        if smallest and brief < self._timeout:
            confirmed = fails_alike(smallest[0], self._timeout)
            smallest = (smallest[0], confirmed) if confirmed else None
        if smallest is None:
            return result
        replay = replay_line(self._kernel, target, smallest[0].case, result.seed, self._timeout)
        return attrs.evolve(result, shrunk=exhibit(*smallest, replay))
