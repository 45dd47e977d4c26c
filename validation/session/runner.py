"""Turns checks into results, in one process: known failures, evidence, exhibits, giving up."""

import time
from collections import Counter, defaultdict

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import worker_for
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.processes import memory_bytes
from kernelproof.errors import Unavailable
from kernelproof.facts import loosening
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_problem
from kernelproof.validation.check.judging import Verdict
from kernelproof.validation.check.problem import problem_of
from kernelproof.validation.diagnose.explaining import Explainer
from kernelproof.validation.session.known_failures import read_known_failures, with_known_failures
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.replay import replay_line
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.unexercised import unexercised

# Each of these costs a deadline or a new worker. A kernel's run ends after so many in a row, or
# after so many in all.
_PATIENCE = {Outcome.TIMED_OUT: (2, 4), Outcome.CRASHED: (15, 150)}


class _Tally:
    def __init__(self) -> None:
        self.reason_to_give_up = ""
        self._in_all: Counter[Outcome] = Counter()
        self._in_a_row: Counter[Outcome] = Counter()

    def add(self, outcome: Outcome) -> None:
        if outcome not in _PATIENCE:
            self._in_a_row.clear()
            return
        self._in_all[outcome] += 1
        self._in_a_row[outcome] += 1
        in_a_row, in_all = _PATIENCE[outcome]
        if self._in_a_row[outcome] >= in_a_row or self._in_all[outcome] >= in_all:
            self.reason_to_give_up = f"not run, since too many checks before it {outcome}"


class Runner:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.seed = options.seed or 0
        self.devices: dict[str, DeviceInfo] = {}
        """The devices that have been opened, by target."""
        self._known = read_known_failures(options.known_failures)
        self._explainers: dict[Kernel, Explainer] = {}
        self._costly: dict[tuple[Kernel, str], _Tally] = defaultdict(_Tally)

    def result(self, kernel: Kernel | None, target: str, case: Case) -> Result:
        start = time.perf_counter()
        verdict = self._refusal(kernel, target, case)
        problem = None
        if kernel and not verdict:
            problem = problem_of(case, self.seed)
            verdict = check_problem(kernel, target, problem, self.options.timeout)
        assert verdict
        device = self.devices.get(target)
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
        if not (kernel and problem and result.outcome.ran):
            return result
        result = with_known_failures(result, case, self._known)
        self._costly[kernel, target].add(result.outcome)
        if kernel not in self._explainers:
            self._explainers[kernel] = Explainer(kernel, self.options.timeout)
            left_out = [] if is_built_in(kernel) else unexercised(kernel.constraints)
            result = attrs.evolve(result, unexercised=left_out, loosened_by=loosening(kernel.facts))
        if result.outcome is not Outcome.PASSED:
            replay = replay_line(kernel, target, case, self.seed, self.options.timeout)
            result = attrs.evolve(result, replay=replay)
        if result.outcome.failed:
            arithmetic = self.devices[target].arithmetic.overridden(kernel.facts)
            return self._explainers[kernel].explained(result, problem, verdict, arithmetic)
        return result

    def _refusal(self, kernel: Kernel | None, target: str, case: Case) -> Verdict | None:
        """Why the check cannot run, found before any input is made."""
        try:
            self.devices[target] = worker_for(target).info
        except Unavailable as reason:
            return Verdict(Outcome.UNAVAILABLE, str(reason))
        if kernel is None:
            return Verdict(Outcome.UNSUPPORTED, f"no kernel for {case.op.name}")
        if objection := kernel.constraints.objection(case) or _lack_of_memory(case):
            return Verdict(Outcome.UNSUPPORTED, objection)
        given_up = self._costly[kernel, target].reason_to_give_up
        return Verdict(Outcome.UNAVAILABLE, given_up) if given_up else None


def _lack_of_memory(case: Case) -> str | None:
    """A worker that the system kills for want of memory would count against the kernel."""
    held = case.tensors if case.in_place is None else case.inputs + case.outputs[1:]
    # This process and the worker each hold the tensors, and the outputs come back as a copy.
    needed = sum(spec.nbytes for spec in (*held, *held, *case.outputs))
    if needed <= memory_bytes():
        return None
    return f"needs over {needed / 1e9:.1f} GB of memory; the machine has {memory_bytes() / 1e9:.1f}"
