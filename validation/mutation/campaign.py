"""Runs `kernelproof mutate`: the unmutated kernels first, then a sample of their mutants."""

import multiprocessing
import os
import random
import signal
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import attrs

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.errors import Unavailable, UsageError
from kernelproof.validation.mutation.mutants import Mutant, mutants_of
from kernelproof.validation.mutation.ordering import Ordering
from kernelproof.validation.mutation.progress import Meter
from kernelproof.validation.mutation.reach import Entry, Reach, reaches
from kernelproof.validation.mutation.score import Score, survivors_in
from kernelproof.validation.mutation.selection import selected_checks
from kernelproof.validation.mutation.trials import Ending, Fate, Laboratory, Original, Survey, Trial
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import Check
from kernelproof.validation.session.replay import replay_line
from kernelproof.validation.session.status import Status

_VALUES_SEED = 0  # as in a run of `check`; the campaign's seed only draws the sample
_FEW_BUILDS = 20  # a mutant in more of them is too slow to sweep alone
_CLOSE = signal.SIGUSR1  # the usual ones reach the whole process group, and are for its head
_laboratory: Laboratory


@attrs.frozen(kw_only=True)
class Settings:
    sample: int
    seed: int
    workers: int
    json: Path | None
    retry: Path | None


class _Stopped(Exception):
    """No score can be had. The text says why."""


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
    except (_Stopped, Unavailable) as reason:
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
        self._survey = self._run_unmutated()
        self._reached = self._read_sources()
        self._ordering = Ordering(score.checks, self._survey.entries)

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
        running: dict[Future[Ending], Mutant] = {}
        with Meter("mutants screened", min(settings.sample, len(waiting))) as meter:
            while running or (waiting and score.counted < settings.sample):
                # No more than may still count, so that the sample does not depend on timing.
                room = min(settings.workers, settings.sample - score.counted) - len(running)
                for mutant in [waiting.pop() for _ in range(min(room, len(waiting)))]:
                    changed = self._changed_by(mutant)
                    batches = self._ordering.screening(mutant, changed)
                    trial = Trial([mutant], self._originals(changed), batches)
                    running[self._pool.submit(_try, trial)] = mutant
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    mutant = running.pop(done)
                    self._note(mutant, done.result())
                    if done.result().check is None:
                        left.append(mutant)
                most = min(settings.sample, score.counted + len(running) + len(waiting))
                meter.show(score.counted, most, self._remark())
        return left

    def _sweep(self, mutants: list[Mutant]) -> None:
        """Run all checks on these mutants. One can hide another, so few of them share builds."""
        changed = {mutant: self._changed_by(mutant) for mutant in mutants}
        sharing = [m for m in mutants if len({e.program for e in changed[m]}) > _FEW_BUILDS]
        waiting = [
            (company, entries, numbers)
            for company in [sharing, *([m] for m in mutants if m not in sharing)]
            for reached in [frozenset().union(*(changed[mutant] for mutant in company))]
            for entries, numbers in self._ordering.groups(reached).items()
        ]
        random.Random(0).shuffle(waiting)  # so that two processes rarely find the same fault
        running: set[Future[dict[Mutant, Ending]]] = set()
        total = len(waiting)
        with Meter("builds swept", total) as meter:
            while running or waiting:
                while waiting and len(running) < self._settings.workers:
                    company, entries, numbers = waiting.pop()
                    if alive := [m for m in company if m in changed and changed[m] & entries]:
                        trial = Trial(alive, self._originals(entries), [(entries, numbers)])
                        running.add(self._pool.submit(_sweep, trial))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for mutant, ending in (pair for done in finished for pair in done.result().items()):
                    if changed.pop(mutant, None):
                        self._note(mutant, ending)
                meter.show(total - len(waiting) - len(running), total, self._remark())

    def _note(self, mutant: Mutant, ending: Ending) -> None:
        self._score.endings[mutant] = ending
        if ending.check is not None and ending.fate is Fate.KILLED:
            self._ordering.note_kill(mutant, ending.check)
        self._score.save(self._settings.json)

    def _remark(self) -> str:
        return f"{self._score.fates[Fate.SURVIVED]:,} alive"

    def _changed_by(self, mutant: Mutant) -> frozenset[Entry]:
        return frozenset(e for e, reach in self._reached.items() if mutant.place in reach.lines)

    def _originals(self, entries: frozenset[Entry]) -> dict[Entry, Original]:
        survey = self._survey
        return {
            entry: Original(
                self._reached[entry].files, survey.cpu_seconds[entry], survey.code[entry[:2]]
            )
            for entry in entries
        }

    def _run_unmutated(self) -> Survey:
        checks, whole = self._score.checks, Survey(code=defaultdict(set))
        parts: dict[object, list[int]] = defaultdict(list)
        for number, check in enumerate(checks):
            parts[check.kernel, check.target, check.case.dtype.itemsize].append(number)
        futures = {self._pool.submit(_survey, part): len(part) for part in parts.values()}
        with Meter("unmutated checks", len(checks)) as meter:
            for future in as_completed(futures):
                part = future.result()
                if part.failure:
                    raise _Stopped(_of_failure(checks[part.failure[0]], part.failure[1]))
                whole.entries |= part.entries
                for key, code in part.code.items():
                    whole.code[key] |= code
                for entry, seconds in part.cpu_seconds.items():
                    whole.cpu_seconds[entry] = max(whole.cpu_seconds.get(entry, 0), seconds)
                meter.advance(futures[future])
        return whole

    def _read_sources(self) -> dict[Entry, Reach]:
        names: dict[tuple[str, Program], set[str]] = defaultdict(set)
        for entry in {entry for entries in self._survey.entries.values() for entry in entries}:
            names[entry.target, entry.program].add(entry.name)
        futures = [self._pool.submit(_reaches, *key, own) for key, own in names.items()]
        return {entry: reach for future in futures for entry, reach in future.result().items()}


def _of_failure(check: Check, message: str) -> str:
    assert check.kernel
    return (
        f"{check.kernel.name} fails unmutated, so every mutant would seem killed\n{message}\n"
        f"replay: {replay_line(check.kernel, check.target, check.case, _VALUES_SEED)}"
    )


@contextmanager
def _pool(checks: Sequence[Check], timeout: float, workers: int) -> Iterator[ProcessPoolExecutor]:
    """Forked processes, which so inherit the plan with the user's kernels and ops."""
    with tempfile.TemporaryDirectory(prefix="kernelproof-", ignore_cleanup_errors=True) as folder:
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(workers, context, _open, (checks, timeout, Path(folder)))
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            pool.submit(int).result()  # forks them all, before a meter starts a thread
            yield pool
        finally:
            signal.signal(signal.SIGTERM, handler)
            for process in multiprocessing.active_children():
                with suppress(ProcessLookupError):
                    os.kill(cast(int, process.pid), _CLOSE)
                process.join()
            pool.shutdown(cancel_futures=True)


def _open(checks: Sequence[Check], timeout: float, folder: Path) -> None:
    global _laboratory
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: None)
    _laboratory = Laboratory(checks, _VALUES_SEED, timeout, folder)
    signal.signal(_CLOSE, _close)


def _close(*_signal: object) -> None:
    """A compiler that outlived its worker would go on writing into the folder."""
    _laboratory.kill_workers()
    os._exit(0)


def _survey(numbers: Sequence[int]) -> Survey:
    return _laboratory.survey(numbers)


def _try(trial: Trial) -> Ending:
    return _laboratory.trial(trial)


def _sweep(trial: Trial) -> dict[Mutant, Ending]:
    return _laboratory.sweep(trial)


def _reaches(target: str, program: Program, names: set[str]) -> dict[Entry, Reach]:
    try:
        return reaches(target, program, names)
    except BuildError as error:
        raise UsageError(f"cannot preprocess {program.sources[0].name}: {error}") from None
