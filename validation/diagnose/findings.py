"""Groups failures that share a cause, and says what the evidence shows about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.conditions import conditions
from kernelproof.validation.diagnose.elements import CONFINED
from kernelproof.validation.diagnose.evidence import REPRODUCED
from kernelproof.validation.session.results import Exhibit, Recurs, Result

_LEAST_WITNESSES = 3
_LEAST_AGREEMENT = 0.8  # below 1, since a second fault spoils a rival's match where both show
_NEGLIGIBLE_REST = 0.1
_ONLY_WHEN = "fails only when "
_NOT_ALONE: dict[Recurs | None, str] = {
    Recurs.AFTER_OTHERS: "passes in a new process, and fails only after earlier calls, which the "
    "replay line repeats: something is kept from one call to the next",
    Recurs.RARELY: "does not fail reliably in a new process, even after the same earlier calls, as "
    "with a race or work that outlasts the call; the replay line may pass",
}


@attrs.frozen
class Finding:
    """The failures of one kernel that the evidence puts down to one cause."""

    kernel: str
    outcome: Outcome
    """That of most of the failures."""
    failures: list[Result]
    diagnosis: list[str]
    """Statements about the cause, the most telling first. There may be none."""
    example: Result
    """The failure to show: one with a `shrunk` exhibit, if any has one."""

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(failure.backend for failure in self.failures))

    @property
    def exhibit(self) -> Exhibit:
        shown = self.example
        return shown.shrunk or shown.found or Exhibit(shown.case, shown.message, shown.replay)


def findings(results: Sequence[Result]) -> list[Finding]:
    """From all results of a run, since the passes are evidence too. The largest comes first."""
    alike: dict[tuple[str, Outcome, str, str], list[Result]] = defaultdict(list)
    passes: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome.failed:
            history = _NOT_ALONE.get(result.recurs, "")
            alike[result.kernel, result.outcome, complaint(result), history].append(result)
        elif result.outcome is Outcome.PASSED:
            passes[result.kernel].append(result)
    found = [
        _finding(failures, rival, passes[kernel])
        for (kernel, *_), group in alike.items()
        for rival, failures in _by_rival(group)
    ]
    return _merged(sorted(found, key=lambda finding: -len(finding.failures)))


def complaint(result: Result) -> str:
    """What tells one mistake in an adapter or a source from another, whatever the case."""
    if result.outcome is Outcome.ADAPTER_ERROR:
        return re.sub(r"[-\d.,()\s]+", " ", result.message.partition("\n")[0])
    error = re.search(r"error:.*", result.message, re.IGNORECASE)
    return error[0] if error and result.outcome is Outcome.BUILD_FAILED else ""


def _tally(failures: Sequence[Result], borne_out: bool) -> Counter[str]:
    return Counter(s for f in failures for s, holds in f.evidence.items() if holds == borne_out)


def _by_rival(failures: list[Result]) -> list[tuple[str | None, list[Result]]]:
    """Each rival in turn takes the failures that it reproduces, unless too many contradict it."""
    groups: list[tuple[str | None, list[Result]]] = []
    left = failures
    while left:
        agreed, refuted = _tally(left, True), _tally(left, False)
        credible = [
            statement
            for statement, count in agreed.most_common()
            if statement.startswith(REPRODUCED)
            and count >= min(_LEAST_WITNESSES, len(failures))
            and count >= _LEAST_AGREEMENT * (count + refuted[statement])
        ]
        if not credible:
            break
        groups.append((credible[0], [f for f in left if f.evidence.get(credible[0])]))
        left = [failure for failure in left if not failure.evidence.get(credible[0])]
    if groups and len(left) <= _NEGLIGIBLE_REST * len(failures):
        groups[0][1].extend(left)
    elif left:
        groups.append((None, left))
    return groups


def _finding(failures: list[Result], rival: str | None, passes: Sequence[Result]) -> Finding:
    agreed = _tally(failures, True)
    example = max(
        failures,
        key=lambda f: (
            *map(bool, (f.shrunk, f.found, f.recurs)),
            f.evidence.get(rival or "", False),
        ),
    )
    diagnosis = [_counted(rival, agreed[rival], len(failures))] if rival else []
    diagnosis += _observations(failures, only_certain=bool(rival))
    if example.recurs in _NOT_ALONE:
        diagnosis.append(_NOT_ALONE[example.recurs])
    elif common := conditions(failures, passes):
        diagnosis.append(_ONLY_WHEN + " and ".join(common))
    return Finding(example.kernel, example.outcome, failures, diagnosis, example)


def _observations(failures: Sequence[Result], only_certain: bool) -> Iterator[str]:
    """What no failure contradicts. Of statements that differ in a number, the narrowest."""
    agreed, refuted = _tally(failures, True), _tally(failures, False)
    said = set()
    for statement in sorted(agreed, key=lambda s: [int(n) for n in re.findall(r"\d+", s)]):
        by_chance = statement.startswith(CONFINED)
        least = _LEAST_WITNESSES if by_chance else len(failures) / (2 if only_certain else 10)
        family = re.sub(r"\d+", "", statement) if by_chance else statement
        if statement.startswith(REPRODUCED) or refuted[statement] or family in said:
            continue
        if agreed[statement] >= least:
            said.add(family)
            yield statement if by_chance else _counted(statement, agreed[statement], len(failures))


def _counted(statement: str, count: int, failures: int) -> str:
    return statement if count == failures else f"{statement} ({count} of {failures} failures)"


def _merged(found: Sequence[Finding]) -> list[Finding]:
    """One fault can end in several outcomes; they then come under the same conditions."""
    merged: dict[object, Finding] = {}
    for index, finding in enumerate(found):
        conditional = [s for s in finding.diagnosis if s.startswith(_ONLY_WHEN)]
        key = (finding.kernel, *conditional) if conditional else index
        larger = merged.get(key)
        if larger is None or finding.outcome in {f.outcome for f in larger.failures}:
            merged[index if larger else key] = finding
        else:
            merged[key] = attrs.evolve(larger, failures=larger.failures + finding.failures)
    return list(merged.values())
