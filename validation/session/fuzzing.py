"""Random search: a kernel meets drawn cases for its share of the time."""

import os
import time
from collections.abc import Iterator

import attrs

from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.processes import xdist_workers
from kernelproof.device_impl.toolchain.cache import cache_folder
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.record import built_in_ops, record_of
from kernelproof.validation.session.catalogue import fitted_cases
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


def random_cases(constraints: Constraints, key: str) -> Iterator[Case]:
    # Hypothesis would otherwise leave a folder in the working directory.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_folder("hypothesis")))
    from kernelproof.fixtures.searching import drawn_cases

    op = constraints.op
    return drawn_cases(record_of(op).source, constraints, key, op.name in built_in_ops())
