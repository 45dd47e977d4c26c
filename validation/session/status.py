"""Whether a run as a whole has passed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum

from kernelproof.device_impl.backends import as_target, sanitizers_of
from kernelproof.device_impl.lengths import names_of
from kernelproof.outcomes import Outcome, Skip
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.results import Result

_NEARLY_ALL = 0.9
_MOST_NAMES = 12


class Status(IntEnum):
    """The exit status."""

    PASSED = 0
    FAILED = 1
    NOTHING_RAN = 5


def status_of(
    results: Sequence[Result], options: Options, problems: Sequence[str] = ()
) -> tuple[Status, str]:
    """The status, with its reason in words. `problems` are why the run did not finish."""
    counts = Counter(result.outcome for result in results)
    failed = sum(count for outcome, count in counts.items() if outcome.failed)
    ran = sum(count for outcome, count in counts.items() if outcome.ran)
    if problems:
        so_far = f"{failed:,} of {ran:,} checks had failed"
        return Status.FAILED, f"the run is incomplete: {'; '.join(problems)}; {so_far}"
    by_kernel: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        by_kernel[result.kernel, result.backend].append(result)
    reasons = [f"{failed:,} of {ran:,} checks failed"] if failed else []
    idle = defaultdict(list)
    for (kernel, target), own in by_kernel.items():
        if shortfall := _shortfall(own):
            reasons.append(f"{kernel} on {target} {shortfall}")
        elif kernel and not any(result.outcome.ran for result in own):
            idle[target].append(kernel)
    reasons += _of_what_did_not_run(results, options)
    status = Status.FAILED if reasons else Status.PASSED if ran else Status.NOTHING_RAN
    passed = f"{counts[Outcome.PASSED]:,} checks passed" if ran else "nothing ran"
    passed += f", {counts[Outcome.LEFT_OUT]:,} left out" * bool(counts[Outcome.LEFT_OUT])
    not_run = [f"not run on {t}: {_shortened(sorted(k), ', ')}" for t, k in sorted(idle.items())]
    return status, "; ".join([_shortened(reasons, "; ") or passed, *not_run])


def _shortfall(results: Sequence[Result]) -> str | None:
    """How one kernel on one device, through no lack of hardware, went all but unchecked."""
    skips = Counter(result.skip for result in results)
    offered = skips[Skip.DECLINED] + sum(result.outcome.ran for result in results)
    if skips[Skip.NO_COMPILER]:
        return "has no compiler"
    if skips[Skip.OUT_OF_MEMORY]:
        return f"was killed for lack of memory in {skips[Skip.OUT_OF_MEMORY]:,} of its checks"
    if skips[Skip.GIVEN_UP]:
        return "was given up on"
    if skips[Skip.DECLINED] and skips[Skip.DECLINED] >= _NEARLY_ALL * offered:
        return f"declined {skips[Skip.DECLINED]:,} of its {offered:,} cases"
    return None


def _of_what_did_not_run(results: Sequence[Result], options: Options) -> Iterator[str]:
    missing = [r for r in results if r.outcome is Outcome.UNAVAILABLE and not r.skip]
    used = {result.backend for result in results if result.outcome.ran}
    checkers = sorted({checker for target in used for checker in sanitizers_of(target)})
    for asked in [*map(as_target, listed(options.backend)), *checkers * options.sanitize]:
        own = [r for r in results if r.case and asked in names_of(r.backend)]
        if {result.outcome for result in own} == {Outcome.UNAVAILABLE}:
            yield f"{asked} was asked for and is unavailable"
    for target in dict.fromkeys(result.backend for result in missing if result.device):
        yield f"{target} became unavailable during the run"
    if options.tier == "nightly" and not options.sanitize:  # it takes the checkers that it finds
        results = [result for result in results if result.backend not in checkers]
    for outcome in listed(options.fail_on):
        if count := sum(result.outcome == outcome for result in results):
            yield f"{count:,} checks are {outcome}"


def _shortened(parts: Sequence[str], separator: str) -> str:
    more = [f"and {len(parts) - _MOST_NAMES} more"] * (len(parts) > _MOST_NAMES)
    return separator.join([*parts[:_MOST_NAMES], *more])
