"""Groups failures that share a cause, and says what their clues show about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.conditions import conditions
from kernelproof.validation.session.clues import Clue, ClueKind
from kernelproof.validation.session.results import Detail, Recurs, Result

_LEAST_FAILURES = 3  # that must bear a statement out, where one could do so by chance
_LEAST_AGREEMENT = 0.8  # below 1, since a second fault spoils a bug's match where both show
_NEGLIGIBLE_REST = 0.1
_TAILS = (ClueKind.ROW_TAIL, ClueKind.TENSOR_TAIL)
_NOT_ALONE: dict[Recurs | None, str] = {
    Recurs.AFTER_OTHERS: "passes in a new process, and fails only after earlier calls, which the "
    "replay line repeats: something is kept from one call to the next",
    Recurs.RARELY: "does not fail reliably in a new process, even after the same earlier calls, as "
    "with a race or work that outlasts the call; the replay line may pass",
}


@attrs.frozen
class Finding:
    """The failures of one kernel that the clues put down to one cause."""

    failures: list[Result]
    example: Result
    """The failure to show: one that was shrunk, if any was."""
    statements: list[str]
    conditions: list[str]

    @property
    def kernel(self) -> str:
        return self.example.kernel

    @property
    def outcome(self) -> Outcome:
        return self.example.outcome

    @property
    def diagnosis(self) -> list[str]:
        """Sentences about the cause, the most telling first. There may be none."""
        only_when = [f"fails only when {' and '.join(self.conditions)}"] * bool(self.conditions)
        return [*self.statements, *only_when]

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(failure.backend for failure in self.failures))

    @property
    def detail(self) -> Detail:
        shown = self.example
        return shown.shrunk or shown.found or Detail(shown.case, shown.message, shown.replay)


def findings(results: Sequence[Result]) -> list[Finding]:
    """From all results of a run, since the passes are evidence too. The largest comes first."""
    alike: dict[tuple[str, Outcome, str, str], list[Result]] = defaultdict(list)
    passes: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome.failed:
            history = _NOT_ALONE.get(result.recurs, "")
            alike[result.kernel, result.outcome, result.origin, history].append(result)
        elif result.outcome is Outcome.PASSED:
            passes[result.kernel].append(result)
    found = [
        _finding(failures, bug, passes[kernel])
        for (kernel, *_), group in alike.items()
        for bug, failures in _by_bug(group)
    ]
    return _merged(sorted(found, key=lambda finding: -len(finding.failures)))


def _tally(failures: Sequence[Result]) -> Iterator[tuple[Clue, int, int]]:
    """Each clue that holds anywhere, with how many failures bear it out and contradict it."""
    counts = Counter(clue for failure in failures for clue in failure.clues)
    for clue, count in counts.items():
        if clue.holds:
            yield clue, count, counts[attrs.evolve(clue, holds=False)]


def _by_bug(failures: list[Result]) -> list[tuple[Clue | None, list[Result]]]:
    """Each bug in turn takes the failures that it reproduces, unless too many contradict it."""
    groups: list[tuple[Clue | None, list[Result]]] = []
    left = failures
    while credible := {
        clue: agreed
        for clue, agreed, refuted in _tally(left)
        if clue.kind is ClueKind.BUG
        and agreed
        >= max(min(_LEAST_FAILURES, len(failures)), _LEAST_AGREEMENT * (agreed + refuted))
    }:
        best = max(credible, key=credible.__getitem__)
        groups.append((best, [failure for failure in left if best in failure.clues]))
        left = [failure for failure in left if best not in failure.clues]
    if groups and len(left) <= _NEGLIGIBLE_REST * len(failures):
        groups[0][1].extend(left)
    elif left:
        groups.append((None, left))
    return groups


def _finding(failures: list[Result], bug: Clue | None, passes: Sequence[Result]) -> Finding:
    example = max(
        failures, key=lambda f: (*map(bool, (f.shrunk, f.found, f.recurs)), bug in f.clues)
    )
    if example.recurs in _NOT_ALONE:
        return Finding(failures, example, [_NOT_ALONE[example.recurs]], [])
    return Finding(
        failures, example, list(_statements(failures, bug)), conditions(failures, passes)
    )


def _statements(failures: Sequence[Result], bug: Clue | None) -> Iterator[str]:
    """The bug, then what no failure contradicts."""

    def counted(clue: Clue, count: int) -> str:
        return clue.statement + f" ({count} of {len(failures)} failures)" * (count < len(failures))

    if bug:
        yield counted(bug, sum(bug in failure.clues for failure in failures))
    unrefuted = [(clue, agreed) for clue, agreed, refuted in _tally(failures) if not refuted]
    said: set[ClueKind] = set()
    for clue, agreed in sorted(unrefuted, key=lambda pair: pair[0].lanes):
        if clue.kind in (ClueKind.CAUSE, ClueKind.OBSERVATION):
            if agreed >= len(failures) / (2 if bug else 10):
                yield counted(clue, agreed)
        elif clue.kind not in (ClueKind.BUG, *said) and agreed >= _LEAST_FAILURES:
            said |= {clue.kind} & {*_TAILS}
            yield clue.statement


def _merged(found: Sequence[Finding]) -> list[Finding]:
    """One fault can end in several outcomes; they then come under the same conditions."""
    merged: dict[object, Finding] = {}
    for index, finding in enumerate(found):
        key = (finding.kernel, *finding.conditions) if finding.conditions else index
        larger = merged.get(key)
        if larger is None or finding.outcome in {f.outcome for f in larger.failures}:
            merged[index if larger else key] = finding
        else:
            merged[key] = attrs.evolve(larger, failures=larger.failures + finding.failures)
    return list(merged.values())
