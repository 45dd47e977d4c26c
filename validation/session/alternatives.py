"""Takes a case for which a device lacks a feature to another device of its backend."""

from typing import NamedTuple

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.outcomes import Outcome
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.verdict import Verdict


class Checked(NamedTuple):
    worker: Worker
    verdict: Verdict
    history: list[Case]
    """What the worker's process had run before."""


def check_where_it_runs(
    kernel: Kernel, first: Worker, prepared: PreparedCase, timeout: float
) -> Checked:
    """Each case starts on the first device, so where it runs never depends on earlier cases."""

    def on(worker: Worker) -> Checked:
        history = list(worker.history)
        return Checked(worker, check_case(kernel, worker, prepared, timeout), history)

    checked = on(first)
    for target in first.info.alternatives if _lacks_a_feature(checked.verdict) else ():
        if (there := on(first.alternative(target))).verdict.outcome is not Outcome.UNAVAILABLE:
            checked = there
        if not _lacks_a_feature(checked.verdict):
            break
    return checked


def _lacks_a_feature(verdict: Verdict) -> bool:
    return verdict.outcome is Outcome.UNSUPPORTED and not verdict.skip
