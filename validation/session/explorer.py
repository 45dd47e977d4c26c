"""Finds the cases that lie at a kernel's constants and on its paths, without judging any."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import attrs
import numpy as np

from kernelproof.case import Case
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.runtime.memory import bytes_to_check, lack_of_memory
from kernelproof.device_impl.runtime.probing import Probe
from kernelproof.device_impl.runtime.processes import memory_bytes
from kernelproof.errors import Unavailable
from kernelproof.fixtures.aiming import MOST_ELEMENTS, Aimer, possible_sizes
from kernelproof.fixtures.choices import pick
from kernelproof.fixtures.completing import Completer
from kernelproof.fixtures.history import with_same_weights
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.fixtures.traits import traits_of
from kernelproof.fixtures.varying import Varier
from kernelproof.outcomes import Outcome
from kernelproof.validation.builds.schedule import Batch
from kernelproof.validation.check.defining import definition_of
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.environment import short_name
from kernelproof.validation.session.paths import OVERHEAD, Paths, limits_passed
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.source_constants import constants_of

_CHANGES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 6)  # in one variation
_LAUNCH = 2_000  # what one costs, in elements; an adapter may make one for each row
_SWEPT = 5  # cases on rare paths, on which each constant is tried
_MOST_DRAWN = 24
_MOST_PAIRS = 60
_SURVEYED = 40  # cases that show a kernel's programs before any is built
_SHARE_IF_DEAR = 8  # one in so many, since each case may cost a build
_MOST_CRASHES = 3
_SLOWDOWN = 10  # of unoptimized code, on a device that limits the size of cases


@attrs.frozen
class Budget:
    builds: int
    """A kernel with more distinct builds is not measured, and meets few cases that need another."""
    at_constants: int
    elements: int
    """In all the cases at constants."""
    tries: int
    """For the branches that are left."""
    variations: int
    """So many small ones, or fewer large ones."""


class Stopped(Exception):
    """The branches cannot be measured. The message says why."""


class Explorer:
    def __init__(self, item: Batch, further: list[Case], probe: Probe, runner: Runner) -> None:
        self._constraints, self._probe, self._runner = item.kernel.constraints, probe, runner
        self._planned = sorted(item.cases, key=lambda case: case.size)
        self._tried = {*item.cases, *further}
        cases = definition_of(self._constraints.op).cases
        self._completer = Completer(cases, self._constraints, seed=f"{cases.op.name} aimed")
        self._axes_of = cases.axes_of
        self._paths = Paths(self._completer.random)
        self._constants: list[int] = []
        self.found = list(further)
        """The new cases that are worth a check."""
        self._programs: Counter[Program] = Counter()
        """How many of the planned cases launch each."""
        self._crashes, self._most_builds, self._pairs = 0, 0, 0

    def explore(self, budget: Budget) -> None:
        seen, smaller = self._probe.seen, self._planned[: len(self._planned) * 3 // 4 + 1]
        for case in smaller[:: len(smaller) // _SURVEYED + 1]:
            self._try(case)
            if is_dear := len(seen.programs) > budget.builds:
                break
        self._constants = possible_sizes(
            seen.constants | constants_of(islice(seen.programs, budget.builds))
        )
        aimer = Aimer(self._completer, self._constants)
        share = _SHARE_IF_DEAR if is_dear else 1
        aimed = (case for case in aimer.at_constants(self._planned) if self._is_new(case))
        self.found += _within(
            islice(aimed, budget.at_constants // share), budget.elements // share**2
        )
        self._probe.launches, self._most_builds = not is_dear, budget.builds
        for case in [*self._planned, *self.found]:
            self._paths.add(case, self._try(case), is_planned=True)
            self._programs.update(self._probe.latest.programs.keys())
        if self._paths and self._completer.admitted:
            varier = Varier(self._completer, self._planned, self._constants)
            self._sweep(varier, budget.tries // 2)
            self._vary(varier, budget.tries, is_search=True)
            self._vary(varier, budget.variations, is_search=False)

    def _sweep(self, varier: Varier, tries: int) -> None:
        """A case that has met half of a condition may lack only another constant."""
        seen, paths = self._probe.seen, self._paths
        for lead in paths.rarest_leads(_SWEPT):
            for case in islice(varier.at_each_constant(lead), tries // _SWEPT):
                if seen.branches <= seen.reached:
                    return
                if case.size <= 4 * OVERHEAD and self._is_new(case):
                    _, is_news = self._follow(case)
                    self.found += [case] * is_news

    def _vary(self, varier: Varier, cases: int, is_search: bool) -> None:
        """A search keeps the cases that take a new path. Else those that stay on theirs count."""
        seen, paths = self._probe.seen, self._paths
        paths.start_over()
        left = cases * OVERHEAD
        usual = {program for program, _ in self._programs.most_common(self._most_builds)}
        while left > 0 and not (is_search and seen.branches <= seen.reached):
            lead, case = self._variation(varier, wanted := paths.neediest(), is_search)
            left -= OVERHEAD // 5
            if not (case and case.size <= max(left, OVERHEAD) and self._is_new(case)):
                paths.count(wanted, ())
                continue
            taken, is_news = self._follow(case)
            is_kept = is_news or (wanted in taken and not is_search)
            if self._is_dear and not self._probe.latest.programs.keys() <= usual:
                is_kept = False
            paths.count(wanted, taken if is_kept or is_search else ())
            cost = case.size + OVERHEAD + _LAUNCH * self._probe.latest.programs.total()
            left -= cost if is_kept else cost // 4
            if is_kept:
                self.found += self._after(lead, case) if lead and not is_search else [case]

    def _follow(self, case: Case) -> tuple[list[Hashable], bool]:
        """The paths that a new case takes, and whether one is new or the case crashed."""
        crashes = self._crashes
        try:
            taken = self._try(case)
        except (Stopped, Unavailable):
            self.found.append(case)  # it may have hung or crashed, which its check will show
            raise
        is_news = not self._paths.are_known(taken) or self._crashes > crashes
        self._paths.add(case, taken)
        return taken, is_news

    def _after(self, lead: Case, case: Case) -> list[Case]:
        """What a kernel keeps from a call on this path may be stale for one that is much alike."""
        differing = {*lead.fields().items()} ^ {*case.fields().items()}
        is_near = len(dict(differing)) == 1 and lead.size <= OVERHEAD
        if not is_near or self._pairs >= _MOST_PAIRS or self._is_dear:
            return [case]
        self._pairs += 1
        alike = with_same_weights(lead, case) if self._pairs % 2 else []
        first, second = alike or (lead, case)
        return [attrs.evolve(first, name=f"before-{self._pairs}"), second]

    def _variation(
        self, varier: Varier, path: Hashable, is_search: bool
    ) -> tuple[Case | None, Case | None]:
        """A lead and what came of it. The dearer a path is, the more are drawn to choose from."""
        random, axes_of = self._completer.random, self._axes_of
        count = min(2 * self._paths.least_cost(path) // OVERHEAD, _MOST_DRAWN)
        changes = _CHANGES if count < 4 else _CHANGES[3:]
        leads = (self._paths.lead(path) for _ in range(count))
        drawn = {varier.varied(lead, pick(random, changes)): lead for lead in leads}
        most = MOST_ELEMENTS if is_search else 3 * self._paths.least_cost(path)
        cases = (c for c in drawn if c and c not in self._tried)
        affordable = (c for c in cases if c.size <= max(most, 2 * drawn[c].size))
        new = {case: traits_of(case, axes_of(case).sizes) for case in affordable}
        best = self._paths.choose(path, new) if new else None
        return drawn.get(best), best

    def measured(self, coverage: Coverage) -> Coverage:
        if self._is_dear:
            reason = f"it has over {self._most_builds} distinct builds, the most for this tier"
            return attrs.evolve(coverage, unmeasured=[reason])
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

    def _try(self, case: Case) -> list[Hashable]:
        """The paths that a case takes. Finding them needs no reference."""
        probe = self._probe
        if not self._runner.clock.has_time:
            raise Stopped(f"the rest of exploring is {self._runner.clock.reason}")
        if case.size * _SLOWDOWN > (probe.info.max_elements or case.size * _SLOWDOWN):
            return []
        if lack_of_memory(bytes_to_check(case), memory_bytes()):
            return []
        contents = [tensor.array for tensor in inputs_of(case, self._runner.seed)]
        outputs = case.outputs[case.in_place is not None :]
        contents += [np.zeros(spec.shape, spec.dtype.storage) for spec in outputs]
        outcome = probe.attempt(case, contents, self._runner.options.timeout)
        self._crashes += outcome in (Outcome.CRASHED, Outcome.OUT_OF_BOUNDS)
        if outcome is Outcome.BUILD_FAILED:
            raise Stopped("it does not build with clang's coverage, unoptimized")
        if outcome is Outcome.TIMED_OUT or self._crashes >= _MOST_CRASHES:
            raise Stopped(f"a measured run ended in {outcome}")
        probe.launches = probe.launches and not self._is_dear
        repeated = (("repeated", branch) for branch in sorted(probe.latest.repeated))
        branches = [*sorted(probe.latest.reached), *repeated]
        return ["any", *branches, *limits_passed(case, self._axes_of(case), self._constants)]

    @property
    def _is_dear(self) -> bool:
        """Then launches are only noted, and the adapter's branches alone tell paths apart."""
        return len(self._probe.seen.programs) > self._most_builds


def _within(cases: Iterable[Case], elements: int) -> Iterator[Case]:
    """No case takes over half of what is left, so that large ones leave room for the others."""
    for case in cases:
        if 2 * case.size <= elements:
            elements -= case.size
            yield case
