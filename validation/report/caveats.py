"""What a reader should know before trusting the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from kernelproof.validation.report.estimates import estimate_notes
from kernelproof.validation.report.rows import Row
from kernelproof.validation.report.stored import RunInfo
from kernelproof.validation.session.known_failures import stale_known_failures


@attrs.frozen
class Caveat:
    title: str
    lines: list[str]
    cases: str = ""
    """The page's filter that shows the checks in question."""


def caveats(rows: Sequence[Row], runs: Sequence[RunInfo]) -> list[Caveat]:
    return [caveat for caveat in _candidates(rows, runs) if caveat.lines]


def _candidates(rows: Sequence[Row], runs: Sequence[RunInfo]) -> Iterator[Caveat]:
    results = [row.result for row in rows]
    yield Caveat("Machines out of step", [line for info in runs for line in info.unlike_machines])
    tolerances = {r.kernel: r.tolerance for r in results if r.tolerance}
    yield Caveat(
        "Verdicts that rest on a declared tolerance",
        [f"{kernel}: tolerance {tolerance:g}" for kernel, tolerance in tolerances.items()],
        "tolerance",
    )
    yield Caveat(
        "Verdicts that rest on estimated limits",
        [
            f"{kernel}: reference and oracle are one function{note}"
            for kernel, note in estimate_notes(results).items()
        ],
        "estimated",
    )
    loosened = {r.kernel: r.loosened_by for r in results if r.loosened_by}
    yield Caveat(
        "Verdicts that rest on wider bounds than the default",
        [f"{kernel}: {', '.join(facts)}" for kernel, facts in loosened.items()],
    )
    yield Caveat("Known failures that no longer fail; remove them", stale_known_failures(results))
    known = Counter(row.result.known for row in rows if row.state == "known")
    yield Caveat("Known failures", [f"{label} ({n:,})" for label, n in known.items()], "known")
    weak = Counter(result.kernel for result in results if result.weak)
    of_kernels = ", ".join(f"{kernel} ({count:,})" for kernel, count in weak.most_common())
    yield Caveat(
        "Weak passes, where an output of zeros would have passed too",
        [f"{weak.total():,} in all: {of_kernels}"] if weak else [],
        "weak",
    )
    explored = sorted((entry for info in runs for entry in info.coverage), key=lambda e: e.name)
    yield Caveat(
        "Branches that the cases reached",
        list(dict.fromkeys(e.described() for e in explored if e.branches or e.unmeasured)),
    )
    emulated = sorted({row.column for row in rows if row.result.emulated})
    yield Caveat("Emulated devices", [f"{c.label}: {c.device}" for c in emulated])
    reasons: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        if not row.result.outcome.ran:
            reason = row.result.outcome, row.result.message.partition("\n")[0]
            reasons[reason][row.column.label] += 1
    yield Caveat(
        "Not run",
        [
            f"{counts.total():,} {outcome} on {', '.join(counts)}: {message}"
            for (outcome, message), counts in sorted(reasons.items(), key=lambda r: -r[1].total())
        ],
        "not_run",
    )
    resumed = [f"{info.id} ran in {info.resumed + 1} sittings" for info in runs if info.resumed]
    yield Caveat("Resumed after stopping early", resumed)
