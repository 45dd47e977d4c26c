"""What one process of a campaign does: the run of the unmutated kernels, then mutants' trials."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.errors import Unavailable
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.problem import Problem
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.mutation.copies import mutated_copy
from kernelproof.validation.mutation.interception import InterceptedWorker, Substitute
from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.ordering import Batch
from kernelproof.validation.mutation.preprocessing import Origin
from kernelproof.validation.mutation.reach import Entry
from kernelproof.validation.session.plan import Check

_KEPT_ELEMENTS = 60_000_000  # of problems in memory, which is about a gigabyte
_BUILDS_PER_WORKER = 200  # drivers never unload a program
_SCREENED_BUILDS = 3  # a mutant that passes on so many will probably pass on all
_SECOND_PATIENCE = 4  # times the deadline, for a check that missed it without using the processor
_HANG_SECONDS, _HANG_FACTOR = 1.0, 5  # a launch has hung after this and so many times its own time


class Fate(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    NOT_COMPILED = "not_compiled"
    SAME_CODE = "same_code"


@attrs.define
class Survey:
    """What the unmutated kernels did. Checks are known by their place in the plan."""

    entries: dict[int, frozenset[Entry]] = attrs.field(factory=dict)
    cpu_seconds: dict[Entry, float] = attrs.field(factory=dict)
    code: dict[tuple[str, Program], set[str]] = attrs.field(factory=dict)
    failure: tuple[int, str] | None = None


@attrs.frozen
class Original:
    """What is known of an entry before it is mutated."""

    files: Mapping[Origin, str]
    cpu_seconds: float
    code: set[str]


@attrs.frozen
class Trial:
    """One or more mutants in the same builds, and the checks to run on them."""

    mutants: Sequence[Mutant]
    changed: Mapping[Entry, Original]
    batches: Sequence[Batch]


@attrs.frozen
class Ending:
    fate: Fate
    check: int | None = None
    """The one that failed."""
    outcome: Outcome | None = None


class Laboratory:
    def __init__(self, checks: Sequence[Check], seed: int, timeout: float, folder: Path) -> None:
        self._checks, self._seed, self._timeout = checks, seed, timeout
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._workers: dict[str, InterceptedWorker] = {}
        for number, target in enumerate({check.target for check in checks}):
            self._workers[target] = InterceptedWorker(target, self._folder / f"cache{number}")
        self._problems: dict[Case, Problem] = {}
        self._kept_elements = self._builds = 0

    def kill_workers(self) -> None:
        for worker in self._workers.values():
            worker.kill()

    def survey(self, numbers: Sequence[int]) -> Survey:
        survey = Survey()
        for number in numbers:
            check = self._checks[number]
            verdict = self._verdict(check, with_oracle=True)
            if verdict.outcome.failed:
                return Survey(failure=(number, f"{verdict.outcome}: {verdict.message}"))
            seen = self._workers[check.target].take_sightings()
            for program, code in seen.code.items():
                survey.code.setdefault((check.target, program), set()).update(code)
            launched = {Entry(check.target, *key): s for key, s in seen.cpu_seconds.items()}
            for entry, seconds in launched.items():
                survey.cpu_seconds[entry] = max(survey.cpu_seconds.get(entry, 0), seconds)
            if verdict.outcome is Outcome.PASSED:
                survey.entries[number] = frozenset(launched)
        self._builds += len(survey.code)
        return survey

    def sweep(self, trial: Trial) -> dict[Mutant, Ending]:
        """Try mutants that will mostly survive, all at once. Returns those that do not."""
        ((entries, numbers),) = trial.batches
        ended = {}
        by_place = sorted(trial.mutants, key=lambda mutant: (mutant.file, mutant.line))
        waiting = [(mutants, numbers) for mutants in _without_overlaps(by_place)]
        while waiting:
            mutants, checks = waiting.pop()
            ending = self.trial(Trial(mutants, trial.changed, [(entries, checks)]))
            if ending.check is None:
                continue
            if len(mutants) == 1:
                ended[mutants[0]] = ending
            else:
                # Neighbours part first, since it may take both of them to fail.
                checks = list(dict.fromkeys([ending.check, *checks]))
                waiting += [(mutants[::2], checks), (mutants[1::2], checks)]
        return ended

    def trial(self, trial: Trial) -> Ending:
        if self._builds > _BUILDS_PER_WORKER:
            self._forget_builds()
        with tempfile.TemporaryDirectory(dir=self._folder) as root:
            for target, worker in self._workers.items():
                worker.substitute(_substitutes(trial, target, Path(root)))
            ending = self._until_failure(trial)
        if ending.check is not None and ending.outcome is Outcome.OUT_OF_BOUNDS:
            self._workers[self._checks[ending.check].target].stop()  # it may have been damaged
        return ending

    def _until_failure(self, trial: Trial) -> Ending:
        code: dict[tuple[str, Program], set[str]] = defaultdict(set)
        same: dict[Entry, bool] = {}
        for entries, numbers in trial.batches:
            if list(same.values()).count(False) >= _SCREENED_BUILDS:
                break
            for number in numbers:
                if all(same.get(entry) for entry in entries):
                    break
                check = self._checks[number]
                new = entries - same.keys()
                self._builds += len(new)
                outcome = self._outcome(check)
                if outcome is Outcome.BUILD_FAILED:
                    return Ending(Fate.NOT_COMPILED, number)
                if outcome.failed:
                    return Ending(Fate.KILLED, number, outcome)
                if new:
                    for program, digests in (
                        self._workers[check.target].take_sightings().code.items()
                    ):
                        code[check.target, program] |= digests
                for entry in new:
                    built = code[entry.target, entry.program]
                    same[entry] = bool(built) and built <= trial.changed[entry].code
        return Ending(Fate.SAME_CODE if all(same.values()) else Fate.SURVIVED)

    def _outcome(self, check: Check) -> Outcome:
        verdict = self._verdict(check)
        # A crash that did not recur may be an earlier mutant's doing, and a late answer the load's.
        passing_crash = verdict.outcome is Outcome.CRASHED and verdict.clues
        if passing_crash or (verdict.outcome is Outcome.TIMED_OUT and not verdict.signal):
            verdict = self._verdict(check, patience=_SECOND_PATIENCE)
        return verdict.outcome

    def _verdict(self, check: Check, with_oracle: bool = False, patience: int = 1) -> Verdict:
        assert check.kernel
        problem = self._problem(check.case)
        if not with_oracle:
            problem.dispute = None
        verdict = check_case(
            check.kernel, self._workers[check.target], problem, self._timeout * patience
        )
        if verdict.outcome is Outcome.UNAVAILABLE:
            raise Unavailable(f"{check.target}: {verdict.message}")
        return verdict

    def _problem(self, case: Case) -> Problem:
        if case in self._problems:
            return self._problems[case]
        problem = Problem(case, inputs_of(case, self._seed))
        if self._kept_elements + case.size <= _KEPT_ELEMENTS:
            self._kept_elements += case.size
            self._problems[case] = problem
        return problem

    def _forget_builds(self) -> None:
        self._builds = 0
        for worker in self._workers.values():
            worker.stop()
            shutil.rmtree(worker.cache_folder, ignore_errors=True)


def _without_overlaps(mutants: Sequence[Mutant]) -> list[list[Mutant]]:
    groups: list[list[Mutant]] = []
    for mutant in mutants:
        if free := [group for group in groups if not any(map(mutant.overlaps, group))]:
            free[0].append(mutant)
        else:
            groups.append([mutant])
    return groups


def _substitutes(trial: Trial, target: str, root: Path) -> dict[Program, Substitute]:
    substitutes = {}
    # The slowest entry of a program comes last, and so sets its deadline.
    for entry, original in sorted(trial.changed.items(), key=lambda item: item[1].cpu_seconds):
        if entry.target == target:
            deadline = _HANG_SECONDS + _HANG_FACTOR * original.cpu_seconds
            copy = mutated_copy(entry, original.files, trial.mutants, root)
            substitutes[entry.program] = Substitute(copy, deadline)
    return substitutes
