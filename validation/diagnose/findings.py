"""Groups failures that share a cause, and says what their clues show about it."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.conditions import Trait, conditions, meeting, triggers
from kernelproof.validation.diagnose.known_bugs.matching import would_fail
from kernelproof.validation.diagnose.lengths import at_failing_lengths, length_statements
from kernelproof.validation.session.clues import Clue, ClueKind
from kernelproof.validation.session.results import NOT_FINITE, Detail, Recurs, Result

_LEAST_FAILURES = 3  # that must bear a statement out, where one could do so by chance
_LEAST_AGREEMENT = 0.8  # below 1, since a second fault spoils a bug's match where both show
_NEGLIGIBLE_REST = 0.1
_FAR_OFF = 8  # times the last digits
_MOST_PASSES_TRIED = 60
_MOST_TRIGGERS_TRIED = 8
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
    bug: Clue | None = None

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
    def worst(self) -> Result:
        return max(self.failures, key=_gravity)

    @property
    def worse_than_example(self) -> Result | None:
        """The worst failure, where the example would understate it."""
        worst = self.worst
        return worst if not worst.slight and _gravity(worst) > _gravity(self.example) else None

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(failure.backend for failure in self.failures))

    @property
    def detail(self) -> Detail:
        shown = self.example
        return shown.shrunk or shown.found or Detail(shown.case, shown.message, shown.replay)


def findings(results: Sequence[Result]) -> list[Finding]:
    """From all results of a run, since the passes are evidence too. The gravest comes first."""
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
        for bug, failures in _by_cause(group, passes[kernel])
    ]
    found = _merged(sorted(found, key=lambda f: (f.worst.slight, -len(f.failures))))
    return sorted(found, key=lambda f: (-_magnitude(f.worst), -len(f.failures)))


def _magnitude(failure: Result) -> float:
    """Findings whose errors are of one order of magnitude are ranked by their numbers."""
    gravity = max(_gravity(failure), 1)
    return gravity if math.isinf(gravity) else math.ceil(math.log(gravity, _FAR_OFF))


def _gravity(failure: Result) -> float:
    """A crash or a stray access is graver than any wrong value."""
    if failure.outcome is not Outcome.MISMATCH:
        return math.inf
    return 1.0 if failure.gravity is None else failure.gravity


def _tally(failures: Sequence[Result]) -> Iterator[tuple[Clue, int, int]]:
    """Each clue that holds anywhere, with how many failures bear it out and contradict it."""
    counts = Counter(clue for failure in failures for clue in failure.clues)
    for clue, count in counts.items():
        if clue.holds:
            yield clue, count, counts[attrs.evolve(clue, holds=False)]


def _by_cause(
    failures: list[Result], passes: Sequence[Result]
) -> list[tuple[Clue | None, list[Result]]]:
    """Each bug in turn takes the failures that it reproduces, unless the run contradicts it."""
    groups: list[tuple[Clue | None, list[Result]]] = []
    left, dismissed = failures, set()
    while credible := {
        clue: (agreed, refuted)
        for clue, agreed, refuted in _tally(left)
        if clue.kind is ClueKind.BUG
        and clue not in dismissed
        and agreed
        >= max(min(_LEAST_FAILURES, len(failures)), _LEAST_AGREEMENT * (agreed + refuted))
    }:
        best = max(credible, key=lambda clue: credible[clue][0])
        taken = [failure for failure in left if best in failure.clues]
        # A second fault may spoil some matches, or the bug may lie on one path. Both is too much.
        if credible[best][1] and _is_contradicted(
            best, failures, conditions(taken, passes), passes
        ):
            dismissed.add(best)
            continue
        groups.append((best, taken))
        left = [failure for failure in left if best not in failure.clues]
    if groups and len(left) <= _NEGLIGIBLE_REST * len(failures):
        largest = groups[0][1]
        about_last_digits = statistics.median_high(map(_gravity, largest)) <= 1
        limit = _FAR_OFF if about_last_digits else math.inf
        largest.extend(failure for failure in left if _gravity(failure) <= limit)
        left = [failure for failure in left if _gravity(failure) > limit]
    parts = (part for group in _by_symptom(left, passes) for part in _by_trigger(group, passes))
    return groups + [(None, part) for part in parts]


def _by_trigger(failures: list[Result], passes: Sequence[Result]) -> list[list[Result]]:
    """Two faults of like gravity, if each has conditions and they spoil different elements."""
    if not passes or conditions(failures, passes):
        return [failures]
    for trigger in triggers(failures, passes)[:_MOST_TRIGGERS_TRIED]:
        some = meeting(failures, [trigger])
        rest = [failure for failure in failures if not meeting([failure], [trigger])]
        counts = Counter(clue for failure in some for clue in failure.clues)
        own_place = any(
            counts[attrs.evolve(clue, holds=False)] > counts[clue]
            and not refuted
            and agreed >= max(_LEAST_FAILURES, len(rest) / 2)
            for clue, agreed, refuted in _tally(rest)
            if clue.kind is not ClueKind.BUG
        )
        # Each finding needs an example whose replay line has been confirmed.
        confirmed = {any(failure.recurs for failure in part) for part in (some, rest)}
        if (
            own_place
            and len(confirmed) == 1
            and conditions(some, passes)
            and conditions(rest, passes)
        ):
            return [some, rest]
    return [failures]


def _by_symptom(failures: list[Result], passes: Sequence[Result]) -> list[list[Result]]:
    """Failures of another output or gravity join a graver group, unless they have another cause."""
    alike: dict[object, list[Result]] = defaultdict(list)
    for failure in sorted(failures, key=_gravity, reverse=True):
        alike[failure.output, failure.slight, failure.gravity == NOT_FINITE].append(failure)
    groups: list[list[Result]] = []
    for lesser in alike.values():
        graver = next((group for group in groups if not _differ(group, lesser, passes)), None)
        if graver is None:
            groups.append(lesser)
        else:
            graver.extend(lesser)
    place = {id(failure): index for index, failure in enumerate(failures)}
    return [sorted(group, key=lambda failure: place[id(failure)]) for group in groups]


def _differ(graver: list[Result], lesser: list[Result], passes: Sequence[Result]) -> bool:
    """One fault's errors vary with the values and fill the range between slight and grave."""
    # A wrong index reads a wrong number here and a NaN there, under one condition.
    both_grave = not lesser[0].slight and lesser[0].output == graver[0].output
    if both_grave and conditions(graver + lesser, passes):
        return False
    # So few failures show no conditions, and would hide the many of another output behind them.
    if lesser[0].output != graver[0].output and len(graver) < _LEAST_FAILURES <= len(lesser):
        return True
    apart = conditions(graver, lesser, by_values=False)
    if len(meeting(lesser, apart)) <= len(lesser) / 2:
        return True
    if not lesser[0].slight:
        return False
    gap = statistics.median_low(map(_gravity, graver)) > _FAR_OFF
    return gap and len(lesser) >= len(graver)


def _is_contradicted(
    bug: Clue, failures: Sequence[Result], traits: Sequence[Trait], passes: Sequence[Result]
) -> bool:
    """Whether the bug would fail a case that has these traits and passed."""
    alike = meeting(passes, traits)
    spread = alike[:: len(alike) // _MOST_PASSES_TRIED + 1]
    loosened = any(result.loosened_by for result in (*passes, *failures))  # only the first says so
    return any(would_fail(bug.bug, r.case, r.seed, loosened) for r in spread if not r.tolerance)


def _finding(failures: list[Result], bug: Clue | None, passes: Sequence[Result]) -> Finding:
    example = max(
        failures,
        key=lambda f: (*map(bool, (f.shrunk, f.found, f.recurs)), bug in f.clues, _gravity(f)),
    )
    if example.recurs in _NOT_ALONE:
        return Finding(failures, example, [_NOT_ALONE[example.recurs]], [])
    statements = [*_statements(failures, bug, example), *length_statements(failures, passes)]
    passes = at_failing_lengths(failures, passes)
    traits = conditions(failures, passes)
    if bug and _is_contradicted(bug, failures, traits, passes):
        statements[0] += ", but on some paths only: other cases pass that this would fail"
    return Finding(failures, example, statements, [trait.words for trait in traits], bug)


def _statements(failures: Sequence[Result], bug: Clue | None, example: Result) -> Iterator[str]:
    """The bug, then what no failure contradicts."""

    def counted(clue: Clue, count: int) -> str:
        return clue.statement + f" ({count} of {len(failures)} failures)" * (count < len(failures))

    if bug:
        yield counted(bug, sum(bug in failure.clues for failure in failures))
    unrefuted = [(clue, agreed) for clue, agreed, refuted in _tally(failures) if not refuted]
    said: set[ClueKind] = set()
    for clue, agreed in sorted(unrefuted, key=lambda pair: pair[0].lanes):
        if clue.kind in (ClueKind.CAUSE, ClueKind.OBSERVATION):
            if agreed >= len(failures) / (2 if bug else 10) or (not bug and clue in example.clues):
                yield counted(clue, agreed)
        elif clue.kind is ClueKind.CONVENTION:
            if 2 * agreed > len(failures):  # else the advice would hide a real fault's symptom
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
            continue
        failures = larger.failures + finding.failures
        if finding.bug and not larger.bug:  # a known cause must not get lost
            larger = attrs.evolve(finding, statements=finding.statements + larger.statements)
        merged[key] = attrs.evolve(larger, failures=failures)
    return list(merged.values())
