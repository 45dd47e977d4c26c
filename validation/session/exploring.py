"""The cases that come from a kernel itself: its history, its constants and its branches.

All budgets are counts and never seconds, so that a kernel meets the same cases on any machine.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import attrs
import numpy as np

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.probing import Probe
from kernelproof.dtypes import DType
from kernelproof.errors import Unavailable
from kernelproof.fixtures.aiming import Aimer
from kernelproof.fixtures.history import history_cases
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.defining import definition_of
from kernelproof.validation.session.coverage import Coverage, exploration_name
from kernelproof.validation.session.environment import short_name
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.source_constants import constants_of


@attrs.frozen
class _Budget:
    types: int
    """A kernel with more types meets only the cases of its history."""
    builds: int
    """A kernel with more distinct builds is not measured, and meets fewer cases at constants."""
    at_constants: int
    tries: int
    elements: int
    """In all the cases at constants. Those that are only tried may have four times as many."""


BUDGETS = {
    "precommit": _Budget(types=4, builds=4, at_constants=120, tries=500, elements=12_000_000),
    "nightly": _Budget(len(DType), builds=8, at_constants=200, tries=500, elements=24_000_000),
}
_SURVEYED = 40  # cases that show a kernel's programs before any is built
_SHARE_IF_DEAR = 8  # one in so many, since each case may cost a build
_MOST_CRASHES = 3
_SLOWDOWN = 10  # of unoptimized code, on a device that limits the size of cases
_HOPELESS = (Outcome.BUILD_FAILED, Outcome.TIMED_OUT, Outcome.UNAVAILABLE)


@attrs.frozen
class Exploration:
    """One item of a plan, so that its cases follow one another in one process."""

    kernel: Kernel
    target: str
    planned: Sequence[Case] = attrs.field(eq=False, repr=False)
    """The cases of the kernel's other items."""

    @property
    def name(self) -> str:
        return exploration_name(self.kernel.name, self.target)

    def run(self, runner: Runner) -> list[Result]:
        kernel, target = self.kernel, self.target
        runner.restart(kernel, target)  # what earlier cases have left could hide a stale plan
        calls = history_cases(
            definition_of(kernel.constraints.op).cases, kernel.constraints, self.planned
        )
        results = [runner.result(kernel, target, case) for case in calls]
        coverage = Coverage(kernel.name, target, [])
        outcomes = {result.outcome for result in results}
        if any(outcome.ran for outcome in outcomes) and outcomes.isdisjoint(_HOPELESS):
            explorer = _Explorer(self, probe := runner.probe(kernel, target), runner)
            with probe, suppress(Unavailable, _Stopped):
                explorer.explore(BUDGETS[runner.options.tier])
            results += [runner.result(kernel, target, case) for case in explorer.found]
            coverage = explorer.measured(coverage)
        runner.note(attrs.evolve(coverage, cases=[result.case for result in results]))
        return results


class _Stopped(Exception):
    """The branches cannot be measured."""


class _Explorer:
    def __init__(self, item: Exploration, probe: Probe, runner: Runner) -> None:
        self._constraints, self._probe, self._runner = item.kernel.constraints, probe, runner
        self._planned = sorted(item.planned, key=lambda case: case.size)
        self._tried = set(item.planned)
        self.found: list[Case] = []
        """The new cases that are worth a check."""
        self._leads: list[Case] = []
        """Those that were the first to reach a branch."""
        self._crashes, self._most_builds = 0, 0
        self._stopped = "the device became unavailable"

    def explore(self, budget: _Budget) -> None:
        if len(self._constraints.dtypes) > budget.types:
            self._stop(f"it has over {budget.types} types, and is explored in the nightly tier")
        seen, smaller = self._probe.seen, self._planned[: len(self._planned) * 3 // 4 + 1]
        for case in (surveyed := smaller[:: len(smaller) // _SURVEYED + 1]):
            self._try(case)
            if is_dear := len(seen.programs) > budget.builds:
                break
        constants = seen.constants | constants_of(islice(seen.programs, budget.builds))
        aimer = Aimer(definition_of(self._constraints.op).cases, self._constraints, constants)
        share = _SHARE_IF_DEAR if is_dear else 1
        aimed = (case for case in aimer.at_constants(self._planned) if self._is_new(case))
        self.found += _within(
            islice(aimed, budget.at_constants // share), budget.elements // share**2
        )
        self._probe.builds, self._most_builds = True, budget.builds
        self._require_few_builds()
        for number, case in enumerate([*surveyed, *self._planned, *self.found]):
            if number >= len(surveyed) and seen.branches <= seen.reached:
                break
            self._try(case)
        drawn = (aimer.near(self._leads) for _ in range(budget.tries))
        for case in _within((c for c in drawn if c and self._is_new(c)), 4 * budget.elements):
            if seen.branches <= seen.reached:
                break
            self.found.append(case)  # first, since a hang ends the search
            if not self._try(case):
                self.found.pop()
        # One case shows that a rare path runs, but a fault on it may need more than that.
        rare = [lead for lead in self._leads if lead not in surveyed]
        varied = (aimer.beside(lead) for lead in islice(cycle(rare), budget.at_constants // 2))
        self.found += _within((c for c in varied if c and self._is_new(c)), budget.elements // 4)
        self._stopped = ""

    def measured(self, coverage: Coverage) -> Coverage:
        if self._stopped:
            return attrs.evolve(coverage, unmeasured=[self._stopped])
        seen, lines = self._probe.seen, defaultdict[str, set[int]](set)
        for branch in seen.branches - seen.reached:
            is_file = Path(branch.file).is_absolute()
            lines[short_name(branch.file, Path.cwd()) if is_file else branch.file].update(
                branch.lines
            )
        return attrs.evolve(
            coverage,
            branches=len(seen.branches),
            reached=len(seen.reached),
            never_ran={file: sorted(lines[file]) for file in sorted(lines)},
            unmeasured=sorted(seen.unmeasured),
        )

    def _is_new(self, case: Case) -> bool:
        is_new = case not in self._tried
        self._tried.add(case)
        return is_new and case.size <= (self._probe.info.max_elements or case.size)

    def _try(self, case: Case) -> bool:
        """Whether the case reaches a new branch or goes wrong. That needs no reference."""
        probe = self._probe
        if case.size * _SLOWDOWN > (probe.info.max_elements or case.size * _SLOWDOWN):
            return False
        contents = [tensor.array for tensor in inputs_of(case, self._runner.seed)]
        outputs = case.outputs[case.in_place is not None :]
        contents += [np.zeros(spec.shape, spec.dtype.storage) for spec in outputs]
        before = len(probe.seen.reached)
        outcome = probe.attempt(case, contents, self._runner.options.timeout)
        has_crashed = outcome in (Outcome.CRASHED, Outcome.OUT_OF_BOUNDS)
        self._crashes += has_crashed
        if outcome is Outcome.BUILD_FAILED:
            self._stop("it does not build with clang's coverage, unoptimized")
        if outcome is Outcome.TIMED_OUT or self._crashes >= _MOST_CRASHES:
            self._stop(f"a measured run ended in {outcome}")
        self._require_few_builds()
        if has_reached := len(probe.seen.reached) > before:
            self._leads += [] if case.data else [case]
        return has_reached or has_crashed

    def _require_few_builds(self) -> None:
        if self._probe.builds and len(self._probe.seen.programs) > self._most_builds:
            self._stop(f"it has over {self._most_builds} distinct builds, the most for this tier")

    def _stop(self, reason: str) -> None:
        self._stopped = reason
        raise _Stopped


def _within(cases: Iterable[Case], elements: int) -> Iterator[Case]:
    """No case takes over half of what is left, so that large ones leave room for the others."""
    for case in cases:
        if 2 * case.size <= elements:
            elements -= case.size
            yield case
