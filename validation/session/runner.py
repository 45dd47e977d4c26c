"""Turns the items of a plan into results, in one process."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import WorkerPool
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.memory import bytes_to_check, lack_of_memory
from kernelproof.device_impl.runtime.patches import Patches
from kernelproof.device_impl.runtime.probing import Probe
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.device_impl.runtime.processes import memory_bytes
from kernelproof.errors import Unavailable
from kernelproof.facts import loosening
from kernelproof.outcomes import Outcome, Skip
from kernelproof.validation.builds.builders import Builders
from kernelproof.validation.builds.schedule import Batch, Schedule
from kernelproof.validation.check.checking import check_case, unavailable
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.explaining import Explainer
from kernelproof.validation.session.alternatives import check_where_it_runs
from kernelproof.validation.session.clock import Clock
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.known_failures import read_known_failures, with_known_failures
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.replay import replay_line
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.unexercised import unexercised
from kernelproof.validation.session.update import Update

# Each of these costs a deadline or a new worker. A kernel's run ends after so many in a row, or
# after so many in all.
_PATIENCE = {Outcome.TIMED_OUT: (2, 4), Outcome.CRASHED: (15, 150), Skip.OUT_OF_MEMORY: (2, 4)}
# A fault on a GPU ends its context, and a new one takes seconds.
_PATIENCE_ON_A_GPU = (4, 8)


class _Tally:
    def __init__(self) -> None:
        self.reason_to_give_up = ""
        self._in_all: Counter[Outcome | Skip] = Counter()
        self._in_a_row: Counter[Outcome | Skip] = Counter()

    def add(self, outcome: Outcome | Skip, lost_gpu: bool) -> None:
        patience = _PATIENCE.get(outcome)
        if lost_gpu and outcome is not Outcome.TIMED_OUT:
            patience = _PATIENCE_ON_A_GPU
        if not patience:
            self._in_a_row.clear()
            return
        self._in_all[outcome] += 1
        self._in_a_row[outcome] += 1
        in_a_row, in_all = patience
        if self._in_a_row[outcome] >= in_a_row or self._in_all[outcome] >= in_all:
            self.reason_to_give_up = f"not run, since too many checks before it ended as {outcome}"


class _Runnable(Protocol):
    def run(self, runner: "Runner") -> list[Result]: ...


class Runner:
    def __init__(self, options: Options, folder: Path, patches: Patches | None = None) -> None:
        self.options = options
        self.seed = options.seed or 0
        self._folder = folder
        self._pool, self._patches = WorkerPool(patches), patches
        self._op = ""
        self._devices: dict[str, DeviceInfo] = {}
        self._update = Update()
        with default_state(folder):
            self._known = read_known_failures(options.known_failures)
        self._explainers: dict[Kernel, Explainer] = {}
        self._costly: dict[tuple[Kernel, str], _Tally] = defaultdict(_Tally)
        self.clock = Clock(options.budget)
        self._builders = Builders(self.seed, options.timeout)
        self._schedules: dict[tuple[Kernel | None, str], Schedule] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._builders.stop()
        self._pool.stop()

    def run(self, item: _Runnable) -> Update:
        with default_state(self._folder):
            results = item.run(self)
        update, self._update = self._update, Update()
        return attrs.evolve(update, results=results)

    def restart(self, kernel: Kernel, target: str) -> None:
        """The kernel's next case meets a new process."""
        self._pool.worker(kernel, target).stop()

    def probe(self, kernel: Kernel, target: str) -> Probe:
        return Probe(target, kernel, self._patches)

    def passes(self, kernel: Kernel, target: str, case: Case) -> bool:
        """A question about the kernel, whose answer is no result of the run."""
        worker, prepared = self._pool.worker(kernel, target), prepare(case, self.seed)
        worker.choices = [self.options.config or (0,)]
        return check_case(kernel, worker, prepared, self.options.timeout).outcome is Outcome.PASSED

    def note(self, coverage: Coverage) -> None:
        self._update.coverage.append(coverage)

    def schedule(self, batch: Batch) -> Schedule | None:
        """None if there is no device or no time for the batch."""
        key = batch.kernel, batch.target
        if key not in self._schedules and self.clock.has_time:
            self._turn_to(batch.kernel.constraints.op.name)
            with suppress(Unavailable):
                worker = self._pool.worker(*key)
                self._schedules[key] = Schedule(batch, worker, self._builders, self.options)
        return self._schedules.get(key)

    def results(self, batch: Batch, cases: Sequence[Case]) -> list[Result]:
        """Of further cases, which share the builds of the batch where they can."""
        if schedule := self.schedule(batch):
            schedule.add(cases)
        return [self.result(batch.kernel, batch.target, case, batch) for case in cases]

    def result(
        self, kernel: Kernel | None, target: str, case: Case, batch: Batch | None = None
    ) -> Result:
        self._turn_to(case.op.name)
        schedule = self.schedule(batch) if batch else None
        start = time.perf_counter()
        verdict, prepared = self._refusal(kernel, target, case, schedule), None
        device = self._devices.get(target)
        if kernel and not verdict:
            first = self._pool.worker(kernel, target)
            choices = schedule.prepare(case) if schedule else []
            first.choices = [self.options.config] if self.options.config else choices
            prepared = prepare(case, self.seed)
            worker, verdict, history = check_where_it_runs(
                kernel, first, prepared, self.options.timeout
            )
            if worker is not first:
                device = self._update.devices[worker.target] = worker.info
            self._update.used_files.update(worker.used_files)
            worker.used_files.clear()
        assert verdict
        result = verdict.as_result(
            case,
            kernel,
            kernel=kernel.name if kernel else "",
            backend=target,
            device=device.name if device else "",
            seed=self.seed,
            seconds=round(time.perf_counter() - start, 4),
            emulated=bool(device and device.emulated),
        )
        if kernel and result.skip is Skip.OUT_OF_MEMORY:
            self._costly[kernel, target].add(result.skip, lost_gpu=False)
        if not (kernel and prepared and result.outcome.ran):
            return result
        self.clock.owes_a_case = False
        result = with_known_failures(result, case, self._known)
        tally, lost_gpu = self._costly[kernel, target], worker.info.is_gpu and not worker.history
        if not (lost_gpu and worker.info.sanitizer):
            tally.add(verdict.outcome, lost_gpu)
        elif result.outcome.failed:  # each further report would cost the checker's slow start
            tally.reason_to_give_up = "not run, since the checker has reported a fault"
        if kernel not in self._explainers:
            self._explainers[kernel] = Explainer(kernel, self.options.timeout)
            loosened = loosening(kernel.facts, worker.info.arithmetic, kernel.constraints.dtypes)
            left_out = [] if is_built_in(kernel) else unexercised(kernel.constraints)
            result = attrs.evolve(result, unexercised=left_out, loosened_by=loosened)
        if result.outcome is not Outcome.PASSED:
            timeout, failing = self.options.timeout, result.configurations
            replay = replay_line(kernel, target, case, self.seed, timeout, configurations=failing)
            result = attrs.evolve(result, replay=replay)
        if result.outcome.failed:
            worker.choices = [verdict.configurations] if verdict.configurations else []
            explainer = self._explainers[kernel]
            return explainer.explained(result, prepared, verdict, worker, history)
        return result

    def _turn_to(self, op: str) -> None:
        if op != self._op:
            self._op = op
            self.stop()  # a plan is in order of ops, and idle workers hold a GPU's memory

    def _refusal(
        self, kernel: Kernel | None, target: str, case: Case, schedule: Schedule | None
    ) -> Verdict | None:
        """Why the check does not run, found before any input is made."""
        if target not in self._devices:
            try:
                self._devices[target] = info = self._pool.worker(kernel, target).info
            except Unavailable as reason:
                return unavailable(reason)
            self._update.devices[target] = info
        if kernel is None:
            return Verdict(Outcome.UNSUPPORTED, f"no kernel for {case.op.name}")
        refusal = kernel.constraints.refusal(case)
        if refusal := refusal or lack_of_memory(bytes_to_check(case), memory_bytes()):
            return Verdict(Outcome.UNSUPPORTED, refusal)
        if schedule and (why := schedule.why_left_out(case)):
            return Verdict(Outcome.LEFT_OUT, why)
        if given_up := self._costly[kernel, target].reason_to_give_up:
            return Verdict(Outcome.UNAVAILABLE, given_up, skip=Skip.GIVEN_UP)
        if not (self.clock.has_time or self.clock.owes_a_case):
            return Verdict(Outcome.LEFT_OUT, self.clock.reason)
        return None
