"""Whether a run as a whole has passed."""

from collections.abc import Sequence
from enum import IntEnum

from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.outcomes import Outcome
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.results import Result


class Status(IntEnum):
    """The exit status."""

    PASSED = 0
    FAILED = 1
    NOTHING_RAN = 5


def status_of(
    results: Sequence[Result], options: Options, problems: Sequence[str] = ()
) -> tuple[Status, str]:
    """The status, with its reason in words. `problems` are why the run did not finish."""
    failed = sum(result.outcome.failed for result in results)
    if problems:
        so_far = f"{failed:,} of {sum(r.outcome.ran for r in results):,} checks had failed"
        return Status.FAILED, f"the run is incomplete: {'; '.join(problems)}; {so_far}"
    if failed:
        return Status.FAILED, f"{failed:,} of {sum(r.outcome.ran for r in results):,} checks failed"
    for asked in map(as_target, listed(options.backend)):
        outcomes = {r.outcome for r in results if asked in (r.backend, backend_of(r.backend))}
        if outcomes == {Outcome.UNAVAILABLE}:
            return Status.FAILED, f"{asked} was asked for and is unavailable"
    if lost := next((r for r in results if r.outcome is Outcome.UNAVAILABLE and r.device), None):
        return Status.FAILED, f"{lost.backend} became unavailable during the run"
    for outcome in listed(options.fail_on):
        if count := sum(result.outcome == outcome for result in results):
            return Status.FAILED, f"{count:,} checks are {outcome}"
    if not any(result.outcome.ran for result in results):
        return Status.NOTHING_RAN, "nothing ran"
    return Status.PASSED, f"{sum(r.outcome is Outcome.PASSED for r in results):,} checks passed"
