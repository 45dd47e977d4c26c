"""For one kernel on one device: which cases run, in which configurations, and what is built next.

The choice rests on counts and never on seconds or on the cache, so every run and worker agrees.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from itertools import chain

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.builds import Build
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.configurations import Choice
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.progress import show
from kernelproof.validation.builds.builders import Builders
from kernelproof.validation.builds.choosing import builds_of, choose
from kernelproof.validation.builds.survey import Survey, Trial
from kernelproof.validation.session.options import Options

# By tier, the most builds of a kernel, and how many more each further configuration brings.
_ALLOWANCES = {"smoke": (32, 4), "precommit": (96, 8)}
_SHARE_FOR_LATER_CASES = 1 / 5  # of that allowance, for each lot of cases that exploring adds
_SAMPLE, _MANY_BUILDS = 32, 16  # a kernel has many builds if so many cases need this many
_LEAST_SAMPLE = 8
_FURTHER_BUILDS = "exploring has added them, and they would take further builds"
_BURST = 64  # trials that are sent ahead together, since builders restart for another kernel


@attrs.frozen(eq=False)
class Batch:
    """The planned cases of one kernel on one device."""

    kernel: Kernel
    target: str
    cases: Sequence[Case]
    required: frozenset[Case] = frozenset()
    """Those that the user gave, which are never left out for their builds."""


def _lot(case: Case) -> int:
    """A number that is as good as random, and the same in every run."""
    return zlib.crc32(case.id.encode())


class Schedule:
    """Most kernels have few builds, and for them this does nothing."""

    def __init__(self, batch: Batch, worker: Worker, builders: Builders, options: Options) -> None:
        self._kernel, self._worker, self._builders = batch.kernel, worker, builders
        self._survey = Survey(batch.kernel, worker.twin(), options.timeout)
        usual, each = _ALLOWANCES.get(options.tier, (math.inf, 0))
        self._allowance: float = usual
        self._asked = set(options.config)
        self._planned = set(batch.cases)
        self._trials: dict[Case, list[Trial]] = {}
        self._left_out: dict[Case, str] = {}
        self._queue: list[Case] = []
        self._chosen: set[Build] = set()
        self._sent: dict[Build, Future[None]] = {}
        self._met: set[Build] = set()
        try:
            self._has_many_builds = self._finds_many_builds(batch.cases)
            if self._has_many_builds:
                trials = self._surveyed(batch.cases)
                configurations = len({name for trial in trials for name in trial.choice})
                self._allowance += each * max(0, configurations - 1)
                self._take([trial for trial in trials if trial.case in batch.required], math.inf)
                self._take([t for t in trials if t.case not in batch.required], self._allowance)
                self._queue = list(batch.cases)
        finally:
            self._survey.stop()

    def add(self, cases: Sequence[Case]) -> None:
        """Cases that were not planned, and are to run next."""
        if self._has_many_builds:
            try:
                trials = self._surveyed([case for case in cases if case not in self._trials])
            finally:
                self._survey.stop()
            self._take(trials, self._allowance * _SHARE_FOR_LATER_CASES)
            self._queue = list(cases)

    def sharing_builds(self, cases: Sequence[Case]) -> list[Case]:
        """The cases as they are to run: each with those that it spares a build right behind it."""
        alike: dict[object, list[Case]] = defaultdict(list)
        for case in cases:
            alike[frozenset(builds_of(self._trials.get(case, ()))) or case].append(case)
        self._queue = [case for group in alike.values() for case in group]
        return list(self._queue)

    def why_left_out(self, case: Case) -> str:
        return "" if case in self._trials else self._left_out.get(case, "")

    def prepare(self, case: Case) -> list[Choice]:
        """Waits for the case's builds. Gives the configurations to keep to; none stands for all."""
        trials = self._trials.get(case, [])
        if new := builds_of(trials) - self._met:
            show(f"building {self._kernel.name}: {len(self._met)} of {len(self._chosen)} builds")
            self._met |= new
            if self._builders.count > 1:
                self._send_ahead(case)
                wait({self._sent[build] for build in new})
        if not trials:
            return [(_lot(case),)] if self._is_sampled(case) else []
        return [t.choice for t in trials] if len(trials) < len(self._survey.trials(case)) else []

    def _is_sampled(self, case: Case) -> bool:
        """Exploring adds so many cases that each meets only one configuration, except at night."""
        return case not in self._planned and math.isfinite(self._allowance)

    def _finds_many_builds(self, cases: Sequence[Case]) -> bool:
        """Built-in kernels take their sizes as arguments, and are spared the question."""
        worker = self._worker
        if is_built_in(self._kernel) or not worker.compiles or worker.info.sanitizer:
            return False
        if len(cases) <= _SAMPLE and not worker.info.is_gpu:  # where one case may take many builds
            return False
        sample = [cases[number * len(cases) // _SAMPLE] for number in range(_SAMPLE)]
        # Where nothing is launched, a dry run does all the kernel's work, so few are made.
        launches = self._surveyed(sample[:: _SAMPLE // _LEAST_SAMPLE])
        return bool(launches) and len(builds_of(self._surveyed(sample))) >= _MANY_BUILDS

    def _surveyed(self, cases: Sequence[Case]) -> list[Trial]:
        trials = (trial for case in dict.fromkeys(cases) for trial in self._survey.trials(case))
        return [trial for trial in trials if not self._asked or self._asked & {*trial.choice}]

    def _take(self, trials: Sequence[Trial], most: float) -> None:
        selection = choose(trials, self._chosen, most)
        of_case: dict[Case, list[Trial]] = defaultdict(list)
        for trial in selection.trials:
            of_case[trial.case].append(trial)
        for case, own in of_case.items():
            if self._is_sampled(case):
                ready = [trial for trial in own if trial.builds <= self._chosen] or own
                own[:] = [ready[_lot(case) % len(ready)]]
            self._trials[case] = own
            self._chosen |= builds_of(own)
        for case in (trial.case for trial in trials):
            self._left_out[case] = selection.why if case in self._planned else _FURTHER_BUILDS

    def _send_ahead(self, case: Case) -> None:
        """The case's own trials and, if the builders are about to run dry, those that follow."""
        self._sent = {build: sent for build, sent in self._sent.items() if not sent.cancelled()}
        waiting = {sent for sent in self._sent.values() if not sent.done()}
        room = _BURST if len(waiting) < 2 * self._builders.count else 0
        for trial in chain(self._trials[case], self._following(case)):
            if trial.case != case and room <= 0:
                break
            if new := trial.builds - self._sent.keys():
                self._sent |= dict.fromkeys(
                    new, self._builders.submit(self._kernel, self._worker, trial)
                )
                room -= 1

    def _following(self, case: Case) -> Iterator[Trial]:
        for later in self._queue[self._queue.index(case) :] if case in self._queue else ():
            yield from self._trials.get(later, ())
