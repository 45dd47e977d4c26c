"""What differs between a run and its baseline."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.report.chance import MovedFailures
from kernelproof.validation.report.losses import (
    absent_and_replaced,
    lacks_hardware,
    nearest_column,
)
from kernelproof.validation.report.rows import Pair, Row
from kernelproof.validation.report.stored import Device
from kernelproof.validation.report.versions import Differences
from kernelproof.validation.report.wording import clipped, counted

KINDS = {
    "new": "newly failing",
    "gone": "no longer run",
    "closer": "closer to the bound",
    "fixed": "fixed",
    "hardware": "not run on this hardware",
}
_MOVED = "moved"
_STEP = 0.05  # of the bound; a case that moves less has not moved
_SIGMAS = 3  # new seeds move errors both ways, so rises must outnumber falls beyond chance
_LEAP = 0.5  # of the bound; a rise of this much counts by itself, if no error has fallen
# Drivers rename their devices and CI renames its machines, so either alone is enough to match.
_LIKENESS: tuple[Callable[[Row], object], ...] = (
    lambda row: (row.result.device, row.machine),
    lambda row: row.machine,
    lambda row: row.result.device,
    lambda row: None,
)


@attrs.define
class Changes:
    by_kind: dict[str, list[list[Row]]]
    """Groups of one kernel's checks that changed in the same way, each with its example first."""
    absent: list[Row] = attrs.field(factory=list)
    """The baseline's checks that should have a result now, and have none."""
    replaced: list[Row] = attrs.field(factory=list)
    """The baseline's checks whose cases have made way for others."""
    added: int = 0
    """The number of checks that ran, and that the baseline did not run."""
    moved: int = 0
    """The number of checks that an open bug fails now, and did not fail in the baseline."""
    not_repeated: int = 0
    """The number of checks that ran in the baseline and not now, for whatever reason."""

    @property
    def remarks(self) -> Iterator[str]:
        """What differs without being a change of verdict."""
        if self.replaced:
            failing = sum(row.failing for row in self.replaced)
            of_them = f", {failing:,} of them failing," if failing else ""
            count = counted(len(self.replaced), "check")
            yield f"{count} of the baseline{of_them} made way for other cases."
        if self.moved:
            yield f"An open bug now fails {counted(self.moved, 'other check')}, with other values."

    def count(self, kind: str) -> int:
        return sum(map(len, self.by_kind[kind]))

    @property
    def regressed(self) -> bool:
        return bool(self.by_kind["new"] or self.by_kind["gone"])

    def __str__(self) -> str:
        counts = [f"{self.count(k):,} {name}" for k, name in KINDS.items() if self.by_kind[k]]
        return ", ".join(counts) or "no verdict changed"


def compare(rows: Sequence[Row], baseline: Sequence[Row], differences: Differences) -> Changes:
    """Also marks each row with its `change`."""
    columns = {row.column for row in rows}
    by_kernel: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for before, now in _pairs(baseline, rows):
        row = now or before
        assert row
        column = now.column if now else nearest_column(row.column, columns)
        by_kernel[row.result.kernel, column.backend, column.machine].append((before, now))
    changes = Changes({kind: [] for kind in KINDS})
    passes: dict[object, list[tuple[Row, Row]]] = defaultdict(list)
    unmatched = []
    for pairs in by_kernel.values():
        for before, now, kind in _judged(pairs, differences):
            changes.added += now.ran and not (before and before.ran)
            changes.moved += kind == _MOVED
            if kind in KINDS:
                now.change, now.detail = kind, _detail(before, now)
            elif before and before.state == now.state == "passed":
                passes[now.result.kernel, now.column, now.result.dtype].append((before, now))
        changes.not_repeated += sum(old.ran and not (new and new.ran) for old, new in pairs if old)
        unmatched += [before for before, now in pairs if before and before.ran and not now]
    changes.absent, changes.replaced = absent_and_replaced(
        unmatched, rows, baseline, differences, columns
    )
    for alike in passes.values():
        _mark_drift(alike)
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in (*rows, *changes.absent):
        if row.change:
            groups[row.change, row.result.kernel, row.detail].append(row)
    for (kind, _, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        members.sort(key=lambda row: (not row.result.shrunk, -(row.result.bound_used or 0)))
        changes.by_kind[kind].append(members)
    return changes


def _pairs(before: Sequence[Row], now: Sequence[Row]) -> Iterator[Pair]:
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


def _judged(
    pairs: Sequence[Pair], differences: Differences
) -> Iterator[tuple[Row | None, Row, str]]:
    """The kind of change, if any, of each check that one kernel has on one device."""
    before = {old.device for old, _ in pairs if old and old.ran}
    now = {row.device for _, row in pairs if row and row.ran}
    changed = not (
        differences.same_code and differences.same_packages and _drivers(now) <= _drivers(before)
    )
    gave_up_before = any(_given_up(old) for old, _ in pairs)
    moved = MovedFailures([(None if _given_up(old) else old, row) for old, row in pairs], changed)
    from_open_bug, passed_by_chance = moved.from_open_bug(), moved.passed_by_chance()
    for old, row in pairs:
        if row is None:
            continue
        kind = _kind(old, row)
        # A case that someone added to a dataset is there for a reason, so its failure is news.
        generated = old or differences.same_tier or row.run.options.get("fuzz")
        if kind == "new" and generated and row in from_open_bug:
            kind = _MOVED
        elif (kind == "fixed" and row in passed_by_chance) or (
            kind == "gone" and _given_up(row) and gave_up_before and not changed
        ):
            kind = ""
        elif kind == "gone" and old and lacks_hardware(old, row, differences):
            kind = "hardware"
        yield old, row, kind


def _drivers(devices: set[Device | None]) -> set[tuple[str, str]]:
    return {(device.name, device.version) for device in devices if device}


def _kind(before: Row | None, now: Row) -> str:
    """The kind of change, judged by this one check alone."""
    was = before.state if before else "not_run"
    if now.state == "failed":
        fatal = now.result.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
        return "" if was == "failed" or (fatal and _given_up(before)) else "new"
    if now.result.outcome is Outcome.LEFT_OUT:  # by choice, which the report states
        return ""
    if now.state == "not_run":
        return "" if was == "not_run" or (was == "failed" and _given_up(now)) else "gone"
    return "fixed" if now.state == "passed" and was in ("failed", "known") else ""


def _given_up(row: Row | None) -> bool:
    """Whether earlier crashes kept the check from running. Which checks they stop is chance."""
    return row is not None and row.result.outcome is Outcome.UNAVAILABLE and bool(row.result.device)


def _detail(before: Row | None, now: Row) -> str:
    if not now.ran:
        return clipped(f"{now.result.outcome}: {now.result.message}".partition("\n")[0], 200)
    if before is None or not before.ran:
        return f"{now.result.outcome}; did not run before"
    return f"{before.result.outcome} \N{RIGHTWARDS ARROW} {now.result.outcome}"


def _mark_drift(pairs: Sequence[tuple[Row, Row]]) -> None:
    moves = [(old.result.bound_used or 0, new.result.bound_used or 0, new) for old, new in pairs]
    rises = sorted((m for m in moves if m[1] - m[0] > _STEP), key=lambda move: -move[1])
    if not rises:
        return
    falls = sum(old - new > _STEP for old, new, _ in moves)
    leap = rises[0][1] - max(old for old, _, _ in moves) > _LEAP and len(rises) * 4 >= len(moves)
    same_values = all(old.result.seed == new.result.seed for old, new in pairs)
    certain = len(rises) > falls if same_values else leap and not falls
    if not certain and len(rises) - falls < _SIGMAS * math.sqrt(len(rises) + falls):
        return
    old, new, worst = rises[0]
    detail = f"{worst.result.dtype}: {old:.0%} \N{RIGHTWARDS ARROW} {new:.0%} of the bound"
    for _, _, row in rises:
        row.change, row.detail = "closer", detail
