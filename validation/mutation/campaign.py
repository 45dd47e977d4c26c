"""Runs `kernelproof mutate`: the unmutated kernels first, then a sample of their mutants."""

import multiprocessing
import random
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import attrs
import psutil

from kernelproof.device_impl.runtime.launch import Program
from kernelproof.errors import Unavailable
from kernelproof.validation.mutation.interception import Launched
from kernelproof.validation.mutation.mutants import Mutant, mutants_of
from kernelproof.validation.mutation.ordering import Ordering
from kernelproof.validation.mutation.progress import meter
from kernelproof.validation.mutation.reach import EntryPoint, Reach, reaches
from kernelproof.validation.mutation.score import Score, survivors_in
from kernelproof.validation.mutation.selection import selected_checks
from kernelproof.validation.mutation.trials import (
    MutantStatus,
    NoScore,
    Original,
    Trial,
    TrialResult,
    TrialRunner,
)
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import Check
from kernelproof.validation.session.status import Status

_FEW_BUILDS = 20  # a mutant in more of them is too slow to sweep alone
_Returned = TypeVar("_Returned")
_runner: TrialRunner  # in each process of the pool


@attrs.frozen(kw_only=True)
class Settings:
    sample: int
    seed: int
    workers: int
    json: Path | None
    retry: Path | None


def run_campaign(options: Options, settings: Settings) -> Status:
    wanted = survivors_in(settings.retry) if settings.retry else None
    score = Score(selected_checks(options), options.tier, settings.seed)
    if not score.checks:
        print("nothing ran: no OpenCL or C kernel is selected")
        return Status.NOTHING_RAN
    if settings.json and not settings.json.is_file():
        score.save(settings.json)  # a bad path must not show only after the first run
    try:
        with _pool(score.checks, options.timeout, settings.workers) as pool:
            _Campaign(pool, score, settings).run(wanted)
    except (NoScore, Unavailable) as reason:
        print(reason)
        return Status.FAILED
    except KeyboardInterrupt:
        print(*score.lines(), "the run is incomplete: it was interrupted", sep="\n")
        return Status.FAILED
    print(*score.lines(), sep="\n")
    return Status.PASSED if score.counted else Status.NOTHING_RAN


class _Campaign:
    def __init__(self, pool: ProcessPoolExecutor, score: Score, settings: Settings) -> None:
        self._pool, self._score, self._settings = pool, score, settings
        launches = self._run_unmutated()
        entries = {n: frozenset(launch.entry for launch in own) for n, own in launches.items()}
        self._ordering = Ordering(score.checks, entries)
        self._reached = self._read_sources(frozenset().union(*entries.values()))
        code: dict[tuple[str, Program], set[str]] = defaultdict(set)
        self._originals = {
            entry: Original(reach.files, code[entry.target, entry.program])
            for entry, reach in self._reached.items()
        }
        for launch in chain(*launches.values()):
            original = self._originals[launch.entry]
            original.code |= launch.code
            original.cpu_seconds = max(original.cpu_seconds, launch.cpu_seconds)

    def run(self, wanted: set[tuple[str, str]] | None) -> None:
        score, settings = self._score, self._settings
        waiting, score.never_built = mutants_of(self._reached)
        if wanted is not None:
            waiting = [mutant for mutant in waiting if (mutant.file, mutant.diff) in wanted]
        random.Random(settings.seed).shuffle(waiting)
        score.candidates = len(waiting)
        while waiting and score.counted < settings.sample:
            self._sweep(self._screen(waiting))
        score.finished = True
        score.save(settings.json)

    def _screen(self, waiting: list[Mutant]) -> list[Mutant]:
        """Try mutants one by one on a few builds. Returns those that no check has failed."""
        score, settings, left = self._score, self._settings, []
        running: dict[Future[TrialResult], Mutant] = {}
        with meter("mutants screened") as show:
            while running or (waiting and score.counted < settings.sample):
                # Start no more than the sample has room for, or it would depend on timing.
                room = min(settings.workers, settings.sample - score.counted) - len(running)
                for mutant in [waiting.pop() for _ in range(min(room, len(waiting)))]:
                    changed = self._changed_by(mutant)
                    batches = self._ordering.screening(mutant, changed)
                    trial = Trial([mutant], {e: self._originals[e] for e in changed}, batches)
                    running[self._submit(TrialRunner.trial, trial)] = mutant
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    mutant = running.pop(done)
                    self._note(mutant, done.result())
                    if done.result().check is None:
                        left.append(mutant)
                most = min(settings.sample, score.counted + len(running) + len(waiting))
                show(score.counted, most, self._remark())
        return left

    def _sweep(self, mutants: list[Mutant]) -> None:
        """Run all checks on these. One mutant can hide another, so only slow ones share builds."""
        changed = {mutant: self._changed_by(mutant) for mutant in mutants}
        sharing = [m for m in mutants if len({e.program for e in changed[m]}) > _FEW_BUILDS]
        waiting = [
            (group, entries, numbers)
            for group in [sharing, *([m] for m in mutants if m not in sharing)]
            for reached in [frozenset().union(*(changed[mutant] for mutant in group))]
            for entries, numbers in self._ordering.groups(reached).items()
        ]
        random.Random(0).shuffle(waiting)  # so that two processes rarely find the same fault
        running: set[Future[dict[Mutant, TrialResult]]] = set()
        total = len(waiting)
        with meter("builds swept") as show:
            while running or waiting:
                while waiting and len(running) < self._settings.workers:
                    group, entries, numbers = waiting.pop()
                    if alive := [m for m in group if m in changed and changed[m] & entries]:
                        originals = {entry: self._originals[entry] for entry in entries}
                        trial = Trial(alive, originals, [(entries, numbers)])
                        running.add(self._submit(TrialRunner.sweep, trial))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for mutant, result in (pair for done in finished for pair in done.result().items()):
                    if changed.pop(mutant, None):
                        self._note(mutant, result)
                show(total - len(waiting) - len(running), total, self._remark())

    def _note(self, mutant: Mutant, result: TrialResult) -> None:
        self._score.results[mutant] = result
        if result.check is not None and result.status is MutantStatus.KILLED:
            self._ordering.note_kill(mutant, result.check)
        self._score.save(self._settings.json)

    def _remark(self) -> str:
        return f"{self._score.counts[MutantStatus.SURVIVED]:,} alive"

    def _changed_by(self, mutant: Mutant) -> frozenset[EntryPoint]:
        return frozenset(e for e, reach in self._reached.items() if mutant.place in reach.lines)

    def _run_unmutated(self) -> dict[int, list[Launched]]:
        checks = self._score.checks
        parts: dict[object, list[int]] = defaultdict(list)
        for number, check in enumerate(checks):
            parts[check.kernel, check.target, check.case.dtype.itemsize].append(number)
        futures = [self._submit(TrialRunner.unmutated, part) for part in parts.values()]
        launches: dict[int, list[Launched]] = {}
        with meter("unmutated checks") as show:
            for future in as_completed(futures):
                launches |= future.result()
                show(len(launches), len(checks), "all passed")
        return launches

    def _read_sources(self, entries: frozenset[EntryPoint]) -> dict[EntryPoint, Reach]:
        names: dict[tuple[str, Program], set[str]] = defaultdict(set)
        for entry in entries:
            names[entry.target, entry.program].add(entry.name)
        futures = [self._pool.submit(reaches, *key, own) for key, own in names.items()]
        return {entry: reach for future in futures for entry, reach in future.result().items()}

    def _submit(self, method: Callable[..., _Returned], argument: object) -> Future[_Returned]:
        return self._pool.submit(_call_runner, method, argument)


@contextmanager
def _pool(checks: Sequence[Check], timeout: float, workers: int) -> Iterator[ProcessPoolExecutor]:
    """The processes are forked, so that they inherit the plan with the user's kernels and ops."""
    with tempfile.TemporaryDirectory(prefix="kernelproof-", ignore_cleanup_errors=True) as folder:
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(workers, context, _start_runner, (checks, timeout, Path(folder)))
        pool.submit(int).result()  # forks them all, before a meter starts a thread
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            yield pool
        finally:
            signal.signal(signal.SIGTERM, handler)
            processes, descendants = multiprocessing.active_children(), []
            with suppress(psutil.NoSuchProcess):
                for process in processes:
                    descendants += psutil.Process(process.pid).children(recursive=True)
            for process in processes:
                process.kill()
            # Workers and compilers now end by themselves. Until then they may write to the folder.
            psutil.wait_procs(descendants, timeout=1)
            pool.shutdown(cancel_futures=True)


def _start_runner(checks: Sequence[Check], timeout: float, folder: Path) -> None:
    global _runner
    signal.signal(signal.SIGINT, lambda *_: None)  # the main process handles Ctrl-C
    _runner = TrialRunner(checks, timeout, folder)


def _call_runner(method: Callable[..., Any], argument: object) -> Any:
    return method(_runner, argument)
