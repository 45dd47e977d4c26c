"""What differs between a run and its baseline."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.report.rows import Column, Row, labels
from kernelproof.validation.report.stored import RunInfo

KINDS = {
    "new": "newly failing",
    "gone": "no longer run",
    "closer": "closer to the bound",
    "fixed": "fixed",
}
_STEP = 0.05  # of the bound; a case that moves less has not moved
_SIGMAS = 3  # new seeds move errors both ways, so rises must outnumber falls beyond chance
_LEAP = 0.5  # of the bound; with no fall beside it, this much needs no further witness
# Drivers rename their devices and CI renames its machines, so either alone is enough to match.
_LIKENESS: tuple[Callable[[Row], object], ...] = (
    lambda row: (row.result.device, row.machine),
    lambda row: row.machine,
    lambda row: row.result.device,
    lambda row: None,
)


@attrs.frozen
class Change:
    """The checks of one kernel that changed in the same way."""

    rows: list[Row]
    """The most telling first."""
    detail: str

    @property
    def example(self) -> Row:
        return self.rows[0]

    @property
    def devices(self) -> str:
        return labels(self.rows)


@attrs.frozen
class Changes:
    by_kind: dict[str, list[Change]]
    absent: list[Row]
    added: int
    """The number of checks that ran, and that the baseline did not run."""

    def count(self, kind: str) -> int:
        return sum(len(change.rows) for change in self.by_kind[kind])

    @property
    def regressed(self) -> bool:
        return bool(self.by_kind["new"] or self.by_kind["gone"])

    def __str__(self) -> str:
        counts = [f"{self.count(k):,} {name}" for k, name in KINDS.items() if self.by_kind[k]]
        return ", ".join(counts) or "no verdict changed"


def compare(rows: Sequence[Row], baseline: Sequence[Row]) -> Changes:
    """Also marks each row with its `change`."""
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    passes: dict[object, list[tuple[Row, Row]]] = defaultdict(list)
    columns = {row.column for row in rows}
    absent, added = [], 0
    for before, now in _pairs(baseline, rows):
        if now is None:
            assert before
            if before.state == "not_run" or before.run.options.get("fuzz"):
                continue  # a random search meets other cases each time
            now = attrs.evolve(before, absent=True, column=_nearest(before.column, columns))
            absent.append(now)
        added += now.state != "not_run" and (before is None or before.state == "not_run")
        if kind := _kind(before, now):
            groups[kind, now.result.kernel, _detail(kind, before, now)].append(now)
        elif before and before.state == now.state == "passed":
            passes[now.result.kernel, now.column, now.result.dtype].append((before, now))
    by_kind: dict[str, list[Change]] = {kind: [] for kind in KINDS}
    for (kind, _, detail), members in groups.items():
        members.sort(key=lambda row: not row.result.shrunk)
        by_kind[kind].append(Change(members, detail))
    by_kind["closer"] = [change for pairs in passes.values() if (change := _drift(pairs))]
    for kind, changes in by_kind.items():
        changes.sort(key=lambda change: -len(change.rows))
        for change in changes:
            for row in change.rows:
                row.change = kind
    return Changes(by_kind, absent, added)


def _pairs(before: Sequence[Row], now: Sequence[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    for likeness in _LIKENESS:
        waiting: dict[object, list[Row]] = defaultdict(list)
        for row in reversed(before):
            waiting[row.check, likeness(row)].append(row)
        unmatched = []
        for row in now:
            if candidates := waiting.get((row.check, likeness(row))):
                yield candidates.pop(), row
            else:
                unmatched.append(row)
        before, now = [row for rest in waiting.values() for row in rest], unmatched
    yield from ((row, None) for row in before)
    yield from ((None, row) for row in now)


def _nearest(column: Column, columns: set[Column]) -> Column:
    alike = [c for c in columns if (c.backend, c.machine) == (column.backend, column.machine)]
    return alike[0] if len(alike) == 1 else column


def _given_up(row: Row | None) -> bool:
    """Crashes end a kernel's run or take its device down, and at which case is down to chance."""
    return row is not None and row.result.outcome is Outcome.UNAVAILABLE and bool(row.result.device)


def _kind(before: Row | None, now: Row) -> str:
    was = before.state if before else "not_run"
    if now.state == "failed":
        fatal = now.result.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
        return "" if was == "failed" or (fatal and _given_up(before)) else "new"
    if now.state == "not_run":
        return "" if was == "not_run" or (was == "failed" and _given_up(now)) else "gone"
    return "fixed" if now.state == "passed" and was in ("failed", "known") else ""


def _detail(kind: str, before: Row | None, now: Row) -> str:
    if kind == "gone":
        reason = now.result.message.partition("\n")[0]
        return "missing from this run" if now.absent else f"{now.result.outcome}: {reason}"
    if before is None or before.state == "not_run":
        return f"{now.result.outcome}; did not run before"
    return f"{before.result.outcome} \N{RIGHTWARDS ARROW} {now.result.outcome}"


def _drift(pairs: Sequence[tuple[Row, Row]]) -> Change | None:
    moves = [(old.result.bound_used or 0, new.result.bound_used or 0, new) for old, new in pairs]
    rises = sorted((m for m in moves if m[1] - m[0] > _STEP), key=lambda move: -move[1])
    if not rises:
        return None
    falls = sum(old - new > _STEP for old, new, _ in moves)
    leap = rises[0][1] - max(old for old, _, _ in moves) > _LEAP and len(rises) * 4 >= len(moves)
    same_values = all(old.result.seed == new.result.seed for old, new in pairs)
    certain = len(rises) > falls if same_values else leap and not falls
    if not certain and len(rises) - falls < _SIGMAS * math.sqrt(len(rises) + falls):
        return None
    old, new, worst = rises[0]
    detail = f"{worst.result.dtype}: {old:.0%} \N{RIGHTWARDS ARROW} {new:.0%} of the bound"
    return Change([row for _, _, row in rises], detail)


def changed_versions(
    runs: Sequence[RunInfo], baseline: Sequence[RunInfo]
) -> list[tuple[str, str, str]]:
    """Each name with its earlier and its present value."""
    before, now = versions_of(baseline), versions_of(runs)
    names = [name for name in now | before if before.get(name) != now.get(name)]
    return [(name, before.get(name, "none"), now.get(name, "none")) for name in names]


def versions_of(runs: Sequence[RunInfo]) -> dict[str, str]:
    values: dict[str, set[str]] = defaultdict(set)
    for info in runs:
        for device in info.devices:
            column = Column(device.backend, device.name, device.machine)
            values[f"device {column.label}"].add(f"{device.name} ({device.version})")
        for name, value in (info.sources | info.versions).items():
            values[name].add(value)
        for machine, versions in info.remote_versions.items():
            for name, value in versions.items():
                values[f"{name} @ {machine}"].add(value)
    return {name: "; ".join(sorted(found)) for name, found in values.items()}
