"""The cases that come from a kernel itself: its history, its constants and its branches.

All budgets are counts and never seconds, so that a kernel meets the same cases on any machine.
"""

from itertools import islice

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.errors import Unavailable
from kernelproof.fixtures.history import history_cases
from kernelproof.fixtures.rescaling import with_zero_points_by_channel
from kernelproof.outcomes import Outcome
from kernelproof.validation.builds.schedule import Batch
from kernelproof.validation.check.defining import definition_of
from kernelproof.validation.session.coverage import Coverage, exploration_name
from kernelproof.validation.session.explorer import Budget, Explorer, Stopped
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner

BUDGETS = {
    "precommit": Budget(builds=6, at_constants=120, elements=8_000_000, tries=350, variations=1200),
    "nightly": Budget(builds=8, at_constants=200, elements=24_000_000, tries=350, variations=1200),
}
# A check with estimated limits costs about ten times as much as one with derived bounds.
_BUDGETS_WITH_ESTIMATES = {
    "precommit": Budget(builds=6, at_constants=40, elements=1_000_000, tries=80, variations=100),
    "nightly": BUDGETS["precommit"],
}
_HOPELESS = (Outcome.BUILD_FAILED, Outcome.TIMED_OUT, Outcome.UNAVAILABLE)


class Exploration(Batch):
    """One item of a plan, so that its cases follow one another in one process.

    Its `cases` are those of the kernel's other items.
    """

    @property
    def name(self) -> str:
        return exploration_name(self.kernel.name, self.target)

    def run(self, runner: Runner) -> list[Result]:
        kernel, target = self.kernel, self.target
        runner.restart(kernel, target)  # what earlier cases have left could hide a stale plan
        calls = history_cases(
            definition_of(kernel.constraints.op).cases, kernel.constraints, self.cases
        )
        results = runner.results(self, list(calls))
        coverage = Coverage(kernel.name, target, [])
        outcomes = {result.outcome for result in results}
        # Exploring the built-in kernels on every device takes longer than a commit can wait.
        if is_built_in(kernel) and runner.options.tier != "nightly":
            coverage = attrs.evolve(coverage, unmeasured=["it is explored in the nightly tier"])
        elif 2 * sum(result.outcome.failed for result in results) > len(results):
            coverage = attrs.evolve(coverage, unmeasured=["it fails most of the plain cases"])
        elif any(outcome.ran for outcome in outcomes) and outcomes.isdisjoint(_HOPELESS):
            further = self._by_channel(runner)
            explorer = Explorer(self, further, probe := runner.probe(kernel, target), runner)
            budgets = _BUDGETS_WITH_ESTIMATES if kernel.constraints.op.estimated else BUDGETS
            try:
                with probe:
                    explorer.explore(budgets[runner.options.tier])
                coverage = explorer.measured(coverage)
            except (Unavailable, Stopped) as reason:
                coverage = attrs.evolve(coverage, unmeasured=[str(reason)])
            results += runner.results(self, explorer.found)
        runner.note(attrs.evolve(coverage, cases=[result.case for result in results]))
        return results

    def _by_channel(self, runner: Runner) -> list[Case]:
        """No declaration says whether a kernel reads a zero point for each channel, so it is asked.

        One that gets the plain cases wrong is taken to be meant for symmetric channels only.
        """
        plain = (c for c in self.cases if c.size < 2000 and not (c.data or c.view_kinds))
        variants = (other for case in plain for other in with_zero_points_by_channel(case))
        taken = (
            case for case in islice(variants, 200) if not self.kernel.constraints.refusal(case)
        )
        cases = list(islice(taken, 12))
        return cases if all(runner.passes(self.kernel, self.target, c) for c in cases) else []
