"""Random search: a kernel meets drawn cases for its share of the time."""

import time

import attrs

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.processes import xdist_workers
from kernelproof.outcomes import Outcome
from kernelproof.validation.session.catalogue import fitted_cases, random_cases
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner

_ENOUGH_FAILURES = 40  # for a diagnosis; more would only repeat them


@attrs.frozen
class Search:
    """One item of a plan."""

    kernel: Kernel
    target: str
    searches: int
    """How many share the run's seconds."""

    @property
    def name(self) -> str:
        return f"{self.kernel.name}[{self.target} fuzz]"

    def run(self, runner: Runner) -> list[Result]:
        seconds = (runner.options.fuzz or 0) * min(xdist_workers() / self.searches, 1)
        constraints = self.kernel.constraints
        results: list[Result] = []
        failures, end = 0, None
        for case in random_cases(constraints, f"{runner.seed} {self.name}"):
            results.append(result := runner.result(self.kernel, self.target, case))
            failures += result.outcome.failed
            # The clock starts after the first case, which pays for opening the device.
            end = end or time.monotonic() + seconds
            over = time.monotonic() > end or failures >= _ENOUGH_FAILURES
            if over or result.outcome is Outcome.UNAVAILABLE:
                break
        if results:
            return results
        # A `where` so narrow that chance never met it.
        fitted = fitted_cases(constraints, "precommit")
        return [runner.result(self.kernel, self.target, case) for case in fitted]
