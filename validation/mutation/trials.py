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
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.mutation.copies import mutated_copy
from kernelproof.validation.mutation.interception import InterceptedWorker, Launched, Substitute
from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.ordering import Batch
from kernelproof.validation.mutation.preprocessing import Origin
from kernelproof.validation.mutation.reach import EntryPoint
from kernelproof.validation.session.plan import Check
from kernelproof.validation.session.replay import replay_line

_SEED = 0  # of the input values, as in `check`; the campaign's seed only draws the sample
_KEPT_ELEMENTS = 60_000_000  # of problems in memory, which is about a gigabyte
_BUILDS_PER_WORKER = 200  # drivers never unload a program
_SCREENED_BUILDS = 3  # a mutant that passes on so many will probably pass on all
_RETRY_FACTOR = 4  # on the timeout, for a check that timed out without using the processor
_HANG_SECONDS, _HANG_FACTOR = 1.0, 5  # a launch has hung after this and so many times its own time


class MutantStatus(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    NOT_COMPILED = "not_compiled"
    SAME_CODE = "same_code"


class NoScore(Exception):
    """The campaign cannot give a score. The text says why."""


@attrs.define
class Original:
    """What is known of an entry point before it is mutated."""

    files: Mapping[Origin, str]
    code: set[str]
    """Digests of all the machine code that was built from its program."""
    cpu_seconds: float = 0.0
    """Of its slowest launch."""


@attrs.frozen
class Trial:
    """One or more mutants in the same builds, and the checks to run on them."""

    mutants: Sequence[Mutant]
    changed: Mapping[EntryPoint, Original]
    batches: Sequence[Batch]


@attrs.frozen
class TrialResult:
    status: MutantStatus
    check: int | None = None
    """The place in the plan of the check that failed."""
    outcome: Outcome | None = None


class TrialRunner:
    def __init__(self, checks: Sequence[Check], timeout: float, folder: Path) -> None:
        self._checks, self._timeout = checks, timeout
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._workers: dict[str, InterceptedWorker] = {}
        for number, target in enumerate({check.target for check in checks}):
            self._workers[target] = InterceptedWorker(target, self._folder / f"cache{number}")
        self._prepared_cases: dict[Case, PreparedCase] = {}
        self._kept_elements = self._builds = 0

    def unmutated(self, numbers: Sequence[int]) -> dict[int, list[Launched]]:
        """What each of these checks launches. One that is skipped counts as launching nothing."""
        launches = {}
        for number in numbers:
            check = self._checks[number]
            assert check.kernel
            verdict = self._verdict(check, with_oracle=True)
            if verdict.outcome.failed:
                raise NoScore(
                    f"{check.kernel.name} fails unmutated, so every mutant would seem killed\n"
                    f"{verdict.outcome}: {verdict.message}\n"
                    f"replay: {replay_line(check.kernel, check.target, check.case, _SEED)}"
                )
            launched = self._workers[check.target].take_launches()
            launches[number] = launched if verdict.outcome is Outcome.PASSED else []
        self._builds += len({each.entry.program for own in launches.values() for each in own})
        return launches

    def sweep(self, trial: Trial) -> dict[Mutant, TrialResult]:
        """Try mutants that will mostly survive, all at once. Returns those that do not."""
        ((entries, numbers),) = trial.batches
        ended = {}
        by_place = sorted(trial.mutants, key=lambda mutant: (mutant.file, mutant.line))
        waiting = [(mutants, numbers) for mutants in _without_overlaps(by_place)]
        while waiting:
            mutants, checks = waiting.pop()
            result = self.trial(Trial(mutants, trial.changed, [(entries, checks)]))
            if result.check is None:
                continue
            if len(mutants) == 1:
                ended[mutants[0]] = result
            else:
                # Neighbours go to different halves, since it may take both of them to fail.
                checks = list(dict.fromkeys([result.check, *checks]))
                waiting += [(mutants[::2], checks), (mutants[1::2], checks)]
        return ended

    def trial(self, trial: Trial) -> TrialResult:
        if self._builds > _BUILDS_PER_WORKER:
            self._forget_builds()
        with tempfile.TemporaryDirectory(dir=self._folder) as root:
            for target, worker in self._workers.items():
                worker.substitute(_substitutes(trial, target, Path(root)))
            result = self._until_failure(trial)
        if result.check is not None and result.outcome is Outcome.OUT_OF_BOUNDS:
            self._workers[self._checks[result.check].target].stop()  # it may have been damaged
        return result

    def _until_failure(self, trial: Trial) -> TrialResult:
        code: dict[tuple[str, Program], set[str]] = defaultdict(set)
        same: dict[EntryPoint, bool] = {}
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
                    return TrialResult(MutantStatus.NOT_COMPILED, number)
                if outcome.failed:
                    return TrialResult(MutantStatus.KILLED, number, outcome)
                for launch in self._workers[check.target].take_launches() if new else ():
                    code[check.target, launch.entry.program] |= launch.code
                for entry in new:
                    built = code[entry.target, entry.program]
                    same[entry] = bool(built) and built <= trial.changed[entry].code
        return TrialResult(MutantStatus.SAME_CODE if all(same.values()) else MutantStatus.SURVIVED)

    def _outcome(self, check: Check) -> Outcome:
        verdict = self._verdict(check)
        # A crash that did not recur may come from an earlier mutant, and a timeout from other load.
        rare_crash = verdict.outcome is Outcome.CRASHED and verdict.clues
        if rare_crash or (verdict.outcome is Outcome.TIMED_OUT and not verdict.signal):
            verdict = self._verdict(check, patience=_RETRY_FACTOR)
        return verdict.outcome

    def _verdict(self, check: Check, with_oracle: bool = False, patience: int = 1) -> Verdict:
        assert check.kernel
        prepared = self._prepared(check.case)
        if not with_oracle:
            prepared.dispute = None
        verdict = check_case(
            check.kernel, self._workers[check.target], prepared, self._timeout * patience
        )
        if verdict.outcome is Outcome.UNAVAILABLE:
            raise NoScore(f"{check.target}: {verdict.message}")
        return verdict

    def _prepared(self, case: Case) -> PreparedCase:
        if case in self._prepared_cases:
            return self._prepared_cases[case]
        prepared = PreparedCase(case, inputs_of(case, _SEED))
        if self._kept_elements + case.size <= _KEPT_ELEMENTS:
            self._kept_elements += case.size
            self._prepared_cases[case] = prepared
        return prepared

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
