"""Judges the outputs that were brought back for an export."""

import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.dtypes import Array
from kernelproof.errors import UsageError
from kernelproof.fixtures.tables import placed
from kernelproof.outcomes import Outcome
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.check.defining import definition_of
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.poison import poisoned_outputs
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.diagnose.details import detail_of
from kernelproof.validation.diagnose.evidence import clues_of
from kernelproof.validation.diagnose.known_bugs.matching import BugMatcher
from kernelproof.validation.export.exporting import arithmetic_of, users_kernels
from kernelproof.validation.export.manifest import MANIFEST, Exported, read_manifest
from kernelproof.validation.export.raw import read_raw
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.session.clues import ClueKind
from kernelproof.validation.session.known_failures import read_known_failures, with_known_failures
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.session import Session
from kernelproof.validation.session.status import Status
from kernelproof.validation.session.update import Update

_BACKEND = "recorded"
_MOST_FILES_NAMED = 20


def run_verify(
    recorder: Recorder, folder: Path, outputs: Path | None, numbers: Sequence[int], device: str
) -> Status:
    session = Session(recorder)
    verifier = Verifier(folder, outputs, numbers, session.options)
    recorder.run.info.seed = recorder.run.info.options["seed"] = verifier.seed
    recorder.expect(len(verifier.recordings))
    session.add(Update(devices={_BACKEND: DeviceInfo(device, "recorded outputs")}))
    with default_state():
        for result in verifier.results(device):
            session.add(Update([result]))
    session.notices += verifier.bad_files[:_MOST_FILES_NAMED]
    if unnamed := verifier.bad_files[_MOST_FILES_NAMED:]:
        session.notices.append(f"and {len(unnamed):,} more such files, which --report names")
    session.finish()
    session.print_summary(plain_console())
    return session.status


class _BadFile(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        self.verdict = Verdict(outcome, message)


@attrs.frozen
class _Recording:
    exported: Exported
    case: Case
    kernel: Kernel | None

    @property
    def kernel_name(self) -> str:
        return self.exported.kernel or self.case.op.name


class Verifier:
    """Reads the manifest at once, so that bad input is refused before anything is judged."""

    def __init__(
        self, folder: Path, outputs: Path | None, numbers: Sequence[int], options: Options
    ) -> None:
        self._folder, self._outputs = folder, outputs or folder
        kernels = {kernel.name: kernel for kernel in users_kernels(options.file)}
        self.seed, exported = read_manifest(folder)
        if not self._outputs.is_dir():
            raise UsageError(f"there is no folder {outputs}")
        if absent := set(numbers) - {int(entry.number) for entry in exported}:
            raise UsageError(f"{folder / MANIFEST} has no case {min(absent)}")
        self.recordings = [
            self._recording(entry, kernels)
            for entry in exported
            if not numbers or int(entry.number) in numbers
        ]
        self._command = ["kernelproof", "verify", str(folder), *options.file]
        self._command += ["--outputs", str(outputs)] if outputs else []
        self.bad_files: list[str] = []
        """What is wrong with each file that could not be judged."""
        self._known = read_known_failures(options.known_failures)
        self._bugs: dict[str, BugMatcher] = defaultdict(BugMatcher)
        self._shown: set[tuple[str, Outcome, str]] = set()

    def _recording(self, exported: Exported, kernels: dict[str, Kernel]) -> _Recording:
        with placed(f"{self._folder / MANIFEST}, case {exported.number}"):
            if exported.kernel and exported.kernel not in kernels:
                raise UsageError(
                    f"it was exported for the kernel {exported.kernel}, whose facts set the "
                    "bounds; give the FILE.py that declares it"
                )
            case = Case.parse(exported.case_id)
            definition_of(case.op)
            if len(exported.checksums) != len(case.inputs):
                raise UsageError("its inputs are not those of its id")
        takers = (k for k in kernels.values() if not k.constraints.refusal(case))
        kernel = kernels[exported.kernel] if exported.kernel else next(takers, None)
        return _Recording(
            attrs.evolve(exported, kernel=kernel.name if kernel else None), case, kernel
        )

    def results(self, device: str) -> Iterator[Result]:
        return (self._result(recording, device) for recording in self.recordings)

    def _result(self, recording: _Recording, device: str) -> Result:
        start, case, kernel = time.perf_counter(), recording.case, recording.kernel
        prepared = None
        try:
            outputs = [self._output(recording, index) for index in range(len(case.outputs))]
            inputs = [self._input(recording, index) for index in range(len(case.inputs))]
            prepared = PreparedCase(case, inputs)
            verdict = self._verdict(recording, prepared, outputs)
        except _BadFile as bad:
            verdict = bad.verdict
            self.bad_files.append(verdict.message)
        result = verdict.as_result(
            case,
            kernel,
            kernel=recording.kernel_name,
            backend=_BACKEND,
            device=device,
            seed=self.seed,
            seconds=round(time.perf_counter() - start, 4),
        )
        result = with_known_failures(result, case, self._known)
        if result.outcome is not Outcome.PASSED:
            replay = shlex.join([*self._command, "--case", recording.exported.number])
            result = attrs.evolve(result, replay=replay)
        if not (prepared and result.outcome.failed):
            return result
        return self._explained(result, kernel, prepared, verdict)

    def _verdict(
        self, recording: _Recording, prepared: PreparedCase, outputs: list[Array]
    ) -> Verdict:
        if prepared.dispute:
            return Verdict(Outcome.REFERENCE_DISPUTED, prepared.dispute)
        arithmetic = arithmetic_of(recording.kernel)
        before = poisoned_outputs(prepared, arithmetic, 0)
        for index, spec in enumerate(recording.case.outputs):
            # As exported, since the poison may differ under other facts or another release.
            if (path := self._folder / recording.exported.initial(index)).exists():
                before[index] = _read(path, spec, Outcome.INPUT_MODIFIED)[0]
        return judge(prepared, arithmetic, outputs, before)

    def _explained(
        self, result: Result, kernel: Kernel | None, prepared: PreparedCase, verdict: Verdict
    ) -> Result:
        """Nothing can be run again, so there are clues and a detail but no shrinking."""
        clues = tuple(clues_of(prepared, verdict, arithmetic_of(kernel), self._bugs[result.kernel]))
        bugs = (clue.bug for clue in clues if clue.holds and clue.kind is ClueKind.BUG)
        kind = result.kernel, result.outcome, next(bugs, "")
        found = None if kind in self._shown else detail_of(prepared, verdict, result.replay)
        self._shown.add(kind)
        return attrs.evolve(result, clues=clues, found=found)

    def _input(self, recording: _Recording, index: int) -> Tensor:
        path, spec = self._folder / recording.exported.input(index), recording.case.inputs[index]
        array, checksum = _read(path, spec, Outcome.INPUT_MODIFIED)
        if checksum != recording.exported.checksums[index]:
            raise _BadFile(Outcome.INPUT_MODIFIED, f"{path} has changed since it was exported")
        return Tensor.of(array, spec)

    def _output(self, recording: _Recording, index: int) -> Array:
        path, spec = self._outputs / recording.exported.output(index), recording.case.outputs[index]
        return _read(path, spec, Outcome.UNWRITTEN)[0]


def _read(path: Path, spec: TensorSpec, outcome: Outcome) -> tuple[Array, int]:
    """`outcome` is what it means if the file is missing or short."""
    try:
        size = path.stat().st_size
        if size == spec.nbytes:
            return read_raw(path, spec)
    except FileNotFoundError:
        raise _BadFile(outcome, f"{path} is missing") from None
    except OSError as error:
        raise _BadFile(outcome, f"cannot read {path}: {error.strerror}") from None
    long = size > spec.nbytes
    raise _BadFile(
        Outcome.OUT_OF_BOUNDS if long and outcome is Outcome.UNWRITTEN else outcome,
        f"{path} is too {'long' if long else 'short'}: {size:,} bytes instead of {spec.nbytes:,}",
    )
