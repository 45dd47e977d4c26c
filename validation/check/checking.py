"""The one function that checks one kernel on one case. It knows nothing of pytest."""

import signal
from contextlib import suppress
from functools import partial
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends import lacking_views
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.checksum import checksum
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.configurations import Choice, Offer
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.locating import run_locating
from kernelproof.errors import MissingCompiler, Unavailable
from kernelproof.outcomes import Outcome, Skip
from kernelproof.validation.builds.configurations import in_each_configuration
from kernelproof.validation.check.interruptions import interrupted
from kernelproof.validation.check.judging import judge
from kernelproof.validation.check.poison import constant_poison, poisoned_outputs
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.clues import Clue, ClueKind

# An element that kept only one of the two poisons was written, so that is a mismatch.
_GRAVITY = (Outcome.PASSED, Outcome.UNWRITTEN, Outcome.MISMATCH, Outcome.OUT_OF_BOUNDS)
_JUDGED = (Outcome.PASSED, Outcome.UNWRITTEN, Outcome.MISMATCH, Outcome.UNSTABLE)
# A large case adds to the deadline at this slow pace. A correct softmax on rows of two elements
# does only 16,000 a second under qemu.
_ELEMENTS_PER_SECOND, _EMULATED_ELEMENTS_PER_SECOND = 1_000_000, 2_000
_VECTOR_ALIGNMENT, _WIDEST_ALIGNMENT = 16, 128


def unavailable(reason: Unavailable) -> Verdict:
    skip = Skip.NO_COMPILER if isinstance(reason, MissingCompiler) else None
    return Verdict(Outcome.UNAVAILABLE, str(reason), skip=skip)


def placements(kernel: Kernel, alignment: int) -> list[Placement]:
    """Those of a check's two runs."""
    return [Placement(fences == 0, fences, alignment, kernel.overread) for fences in (0, 1)]


def check_case(kernel: Kernel, worker: Worker, prepared: PreparedCase, timeout: float) -> Verdict:
    """Run the kernel twice, with other poison, canaries and guard page, and judge both runs.

    A kernel with several configurations runs so in each.
    """
    if refusal := kernel.constraints.refusal(prepared.case) or _misfit(prepared, worker.target):
        return Verdict(Outcome.UNSUPPORTED, refusal)
    try:
        worker.assign(kernel)
        info = worker.info
        if info.max_elements is not None and prepared.case.size > info.max_elements:
            limit = f"over {info.max_elements:,} elements"
            return Verdict(Outcome.UNSUPPORTED, f"too large to run in reasonable time ({limit})")
        verdict = in_each_configuration(_Check(kernel, worker, prepared, timeout).under, worker)
        # Only now, since the bounds that the kernel was held against spare most of the work.
        if verdict.outcome in _JUDGED and prepared.dispute:
            return Verdict(Outcome.REFERENCE_DISPUTED, prepared.dispute)
        return _of_a_sanitizer(verdict) if info.sanitizer else verdict
    except Unavailable as reason:
        return unavailable(reason)


def _of_a_sanitizer(verdict: Verdict) -> Verdict:
    """Only its reports count. It is slow, and may not build or run what the device itself can."""
    reported = verdict.outcome is Outcome.CRASHED and verdict.origin
    if (
        verdict.outcome in (Outcome.BUILD_FAILED, Outcome.TIMED_OUT, Outcome.CRASHED)
        and not reported
    ):
        return Verdict(Outcome.UNSUPPORTED, f"{verdict.outcome} under it: {verdict.message}")
    return verdict


def _misfit(prepared: PreparedCase, target: str) -> str | None:
    """Why the inputs cannot be laid out on this backend as the case says."""
    if lacking := [kind for kind in prepared.case.view_kinds if kind in lacking_views(target)]:
        return f"{target} has no {lacking[0]} tensors"
    pairs = zip(prepared.case.views, prepared.whole.inputs, strict=False)
    if not all(view.holds(tensor.array) for view, tensor in pairs):
        return "the values of an expanded input do not repeat"
    return None


def _noting(statement: str, verdict: Verdict) -> Verdict:
    return attrs.evolve(verdict, clues=(*verdict.clues, Clue(ClueKind.OBSERVATION, statement)))


@attrs.frozen
class _Run:
    verdict: Verdict
    checksum: int | None = None
    """Of the outputs, if the run got as far as giving any."""


class _Check:
    def __init__(
        self, kernel: Kernel, worker: Worker, prepared: PreparedCase, timeout: float
    ) -> None:
        self._kernel, self._worker, self._prepared = kernel, worker, prepared
        self._arithmetic = self._worker.info.arithmetic.overridden(kernel.facts)
        self._timeout = timeout
        self._alignment = kernel.alignment
        # Other views may start anywhere in a buffer.
        self._starts_buffers = {*kernel.constraints.strided} <= {"permuted", "expanded"}
        if self._starts_buffers:
            granted = min(worker.needs_alignment, self._worker.info.buffer_alignment)
            self._alignment = max(kernel.alignment, granted)
        self._has_constant_poison = prepared.is_large
        self._wrong: dict[tuple[Arithmetic, int], Verdict] = {}
        self._choice: Choice = ()
        self._offers: list[Offer] = []

    def under(self, choice: Choice) -> tuple[Verdict, list[Offer]]:
        self._choice, self._offers = choice, []
        return self._verdict(), self._offers

    def _verdict(self) -> Verdict:
        verdict = self._of_both_runs()
        deliberate = verdict.signal in (signal.SIGABRT, signal.SIGKILL)
        may_be_misaligned = verdict.outcome is Outcome.CRASHED and not deliberate
        if may_be_misaligned and self._alignment < _WIDEST_ALIGNMENT:
            with suppress(Unavailable):  # the crash may have taken the device down
                return self._with_alignment(verdict)
        if verdict.outcome is Outcome.UNWRITTEN and self._prepared.case.in_place is not None:
            return self._out_of_place(verdict)
        return verdict

    def _of_both_runs(self) -> Verdict:
        first = self._run(fences=0, poison=0)
        if first.checksum is None:
            return first.verdict
        second = self._run(fences=1, poison=1)
        if second.checksum is None:
            return second.verdict
        verdict = max(first.verdict, second.verdict, key=lambda v: _GRAVITY.index(v.outcome))
        if first.checksum == second.checksum or verdict.outcome is Outcome.OUT_OF_BOUNDS:
            return verdict
        if self._has_constant_poison and verdict.outcome.failed:
            # Only a poison that is wrong in every element tells how many were never written.
            self._has_constant_poison = False
            again = self._of_both_runs()
            return again if again.outcome.failed else verdict
        if first.verdict.outcome is second.verdict.outcome is Outcome.UNWRITTEN:
            return verdict
        return self._of_differing_runs(first, second, verdict)

    def _of_differing_runs(self, first: _Run, second: _Run, verdict: Verdict) -> Verdict:
        """Where the two runs differ, tell chance from a dependence on what lay in memory."""
        if not self._kernel.deterministic:
            return verdict
        for fences, earlier in enumerate((first, second)):
            again = self._run(fences=fences, poison=fences)
            if again.checksum is None:
                return again.verdict
            if again.checksum != earlier.checksum:
                detail = f" ({verdict.message})" if verdict.message else ""
                message = f"two identical runs gave different outputs{detail}"
                return attrs.evolve(verdict, outcome=Outcome.UNSTABLE, message=message)
        if verdict.outcome is not Outcome.MISMATCH:
            return verdict
        if self._run(fences=1, poison=0).checksum != first.checksum:
            clue = "the result changes with the memory around its tensors or in its workspace"
            clue += ", or in shared memory" * self._worker.info.guard_pages
        elif verdict.mismatch and np.any(verdict.mismatch.expected.untouched):
            return verdict
        else:
            clue = "the result depends on what the output held before"
        return _noting(clue, verdict)

    def _with_alignment(self, crash: Verdict) -> Verdict:
        """A crash that alignment cures is no fault where the backend's API promises that much."""
        given, promised = self._alignment, self._worker.info.buffer_alignment
        entitled = promised > given and self._starts_buffers
        # The less a tensor gets, the closer it lies to its guard page.
        amounts = {min(_VECTOR_ALIGNMENT, promised), promised} if entitled else {_WIDEST_ALIGNMENT}
        for amount in sorted(amount for amount in amounts if amount > given):
            self._alignment = amount
            if (aligned := self._of_both_runs()).outcome is not Outcome.CRASHED:
                break
        else:
            return crash
        if not self._worker.needs_alignment:
            self._alignment = given
            if self._of_both_runs().outcome is not Outcome.CRASHED:
                return _noting("did not crash again in a new process", crash)
        self._worker.needs_alignment = amount
        if entitled:
            return aligned
        clue = "does not crash on aligned tensors; if it may demand that, declare `alignment`"
        return _noting(clue, crash)

    def _out_of_place(self, suspicion: Verdict) -> Verdict:
        """In place there is no poison, and a wrong result may just equal the operand."""
        case = attrs.evolve(self._prepared.case, in_place=None)
        prepared = PreparedCase(case, self._prepared.whole.inputs)
        apart, _ = _Check(self._kernel, self._worker, prepared, self._timeout).under(self._choice)
        if apart.outcome is Outcome.UNWRITTEN:
            return suspicion
        message = suspicion.message.replace("never written", "wrong, and equal to the operand")
        return attrs.evolve(suspicion, outcome=Outcome.MISMATCH, message=message)

    def _run(self, fences: int, poison: int) -> _Run:
        case, kernel = self._prepared.case, self._kernel
        inputs = [tensor.array for tensor in self._prepared.whole.inputs]
        if self._has_constant_poison:
            before = [constant_poison(spec, poison) for spec in case.outputs]
        else:
            before = poisoned_outputs(self._prepared, self._arithmetic, poison)
        contents = inputs + before[case.in_place is not None :]
        if case.in_place is not None:
            before[0] = inputs[case.in_place]
        placement = placements(kernel, self._alignment)[fences]
        pace = _EMULATED_ELEMENTS_PER_SECOND if self._worker.info.emulated else _ELEMENTS_PER_SECOND
        deadline = self._timeout + case.size // pace
        start = partial(self._worker.run, kernel, case, contents, choice=self._choice)
        execution = run_locating(self._worker, lambda at: start(at, deadline), placement)
        self._offers += execution.offers
        told: dict[str, Any] = {"variant": execution.reply.variant, "printed": execution.printed}
        if execution.reply.outcome is not Outcome.PASSED:
            return _Run(attrs.evolve(interrupted(self._prepared.whole, execution), **told))
        if self._worker.info.sanitizer:
            return _Run(Verdict(Outcome.PASSED, **told))
        outputs, passes = execution.arrays, self._prepared.passes
        key = self._arithmetic, checksum(*outputs)
        verdict = passes.get(key) or self._wrong.get(key)
        verdict = verdict or judge(self._prepared, self._arithmetic, outputs, before)
        # What must stay untouched differs between the runs, so there equal outputs prove nothing.
        if verdict.outcome is Outcome.PASSED and not verdict.partial:
            passes[key] = verdict
        elif verdict.outcome is Outcome.MISMATCH and not verdict.partial:
            self._wrong = {key: verdict}  # only the last, since it holds on to the outputs
        return _Run(attrs.evolve(verdict, **told), key[1])
