"""Turns checks into results, in one process: known failures, evidence, exhibits, giving up."""

import time
from collections import Counter, defaultdict
from pathlib import Path

import attrs

from kernelproof.cases import Case
from kernelproof.device_impl.client import worker_for
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.driver import DeviceInfo
from kernelproof.device_impl.loading import is_built_in
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome
from kernelproof.validation.checking import check_problem
from kernelproof.validation.explaining import Explainer
from kernelproof.validation.judging import Verdict
from kernelproof.validation.known_failures import read_known_failures
from kernelproof.validation.options import Options
from kernelproof.validation.problem import problem_of
from kernelproof.validation.replay import replay_line
from kernelproof.validation.results import Result
from kernelproof.validation.unexercised import unexercised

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
        path = options.known_failures
        self._known = read_known_failures(Path(path)) if path else []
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
        result = Result(
            case=case.id,
            op=case.op.name,
            dtype=case.dtype.value,
            kernel=kernel.name if kernel else "",
            backend=target,
            device=device.name if device else "",
            outcome=verdict.outcome,
            message=verdict.message,
            variant=verdict.variant,
            seed=self.seed,
            seconds=round(time.perf_counter() - start, 4),
            emulated=bool(device and device.emulated),
            bound_used=verdict.bound_used,
            weak=verdict.weak,
            tolerance=kernel.facts.get("tolerance") if kernel else None,
            printed=verdict.printed,
        )
        if not (kernel and problem and result.outcome.ran):
            return result
        result = self.with_known_failures(result, case)
        self._costly[kernel, target].add(result.outcome)
        if kernel not in self._explainers:
            self._explainers[kernel] = Explainer(kernel, self.options.timeout)
            left_out = [] if is_built_in(kernel) else unexercised(kernel.constraints)
            result = attrs.evolve(result, unexercised=left_out)
        if result.outcome is not Outcome.PASSED:
            result = attrs.evolve(result, replay=replay_line(kernel, target, case, self.seed))
        if result.outcome.failed:
            return self._explainers[kernel].explained(result, problem, verdict)
        return result

    def _refusal(self, kernel: Kernel | None, target: str, case: Case) -> Verdict | None:
        """Why the check cannot run, found before any input is made."""
        try:
            self.devices[target] = worker_for(target).info
        except Unavailable as reason:
            return Verdict(Outcome.UNAVAILABLE, str(reason))
        if kernel is None:
            return Verdict(Outcome.UNSUPPORTED, f"no kernel for {case.op.name}")
        if objection := kernel.constraints.objection(case):
            return Verdict(Outcome.UNSUPPORTED, objection)
        given_up = self._costly[kernel, target].reason_to_give_up
        return Verdict(Outcome.UNAVAILABLE, given_up) if given_up else None

    def with_known_failures(self, result: Result, case: Case) -> Result:
        covering = [k for k in self._known if k.covers(result.kernel, result.backend, case)]
        for known in covering:
            if result.outcome in known.outcomes:
                message = f"{result.outcome}: {result.message}"
                outcome = Outcome.KNOWN_FAILURE
                return attrs.evolve(result, outcome=outcome, message=message, known=known.label)
        return attrs.evolve(result, known=covering[0].label) if covering else result
