"""What differs between a run and its baseline."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.report.chance import Shift
from kernelproof.validation.report.rows import Column, Pair, Row, labels
from kernelproof.validation.report.stored import Device
from kernelproof.validation.report.versions import Setting
from kernelproof.validation.report.wording import clipped, counted

KINDS = {
    "new": "newly failing",
    "gone": "no longer run",
    "closer": "closer to the bound",
    "fixed": "fixed",
    "hardware": "not run on this hardware",
}
_MOVED, _MISSING = "moved", "missing from this run"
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

    @property
    def example(self) -> Row:
        return self.rows[0]

    @property
    def devices(self) -> str:
        return labels(self.rows)


@attrs.define
class Changes:
    by_kind: dict[str, list[Change]]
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
        return sum(len(change.rows) for change in self.by_kind[kind])

    @property
    def regressed(self) -> bool:
        return bool(self.by_kind["new"] or self.by_kind["gone"])

    def __str__(self) -> str:
        counts = [f"{self.count(k):,} {name}" for k, name in KINDS.items() if self.by_kind[k]]
        return ", ".join(counts) or "no verdict changed"


def compare(rows: Sequence[Row], baseline: Sequence[Row], setting: Setting) -> Changes:
    """Also marks each row with its `change`."""
    columns = {row.column for row in rows}
    by_kernel: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for before, now in _pairs(baseline, rows):
        row = now or before
        assert row
        column = now.column if now else _nearest(row.column, columns)
        by_kernel[row.result.kernel, column.backend, column.machine].append((before, now))
    changes = Changes({kind: [] for kind in KINDS})
    passes: dict[object, list[tuple[Row, Row]]] = defaultdict(list)
    unmatched = []
    for pairs in by_kernel.values():
        for before, now, kind in _judged(pairs, setting):
            changes.added += now.ran and not (before and before.ran)
            changes.moved += kind == _MOVED
            if kind in KINDS:
                now.change, now.detail = kind, _detail(before, now)
            elif before and before.state == now.state == "passed":
                passes[now.result.kernel, now.column, now.result.dtype].append((before, now))
        changes.not_repeated += sum(old.ran and not (new and new.ran) for old, new in pairs if old)
        unmatched += [before for before, now in pairs if before and before.ran and not now]
    changes.absent, changes.replaced = _absent(unmatched, rows, baseline, setting, columns)
    for alike in passes.values():
        _mark_drift(alike)
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in (*rows, *changes.absent):
        if row.change:
            groups[row.change, row.result.kernel, row.detail].append(row)
    for (kind, _, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        members.sort(key=lambda row: (not row.result.shrunk, -(row.result.bound_used or 0)))
        changes.by_kind[kind].append(Change(members))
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


def _nearest(column: Column, columns: set[Column]) -> Column:
    alike = [c for c in columns if (c.backend, c.machine) == (column.backend, column.machine)]
    return alike[0] if len(alike) == 1 else column


def _judged(pairs: Sequence[Pair], setting: Setting) -> Iterator[tuple[Row | None, Row, str]]:
    """The kind of change, if any, of each check that one kernel has on one device."""
    before = {old.device for old, _ in pairs if old and old.ran}
    now = {row.device for _, row in pairs if row and row.ran}
    changed = not (
        setting.same_code and setting.same_packages and _drivers(now) <= _drivers(before)
    )
    shift = Shift(pairs, changed)
    accounted_for, lucky = shift.accounted_for(), shift.lucky()
    for old, row in pairs:
        if row is None:
            continue
        kind = _kind(old, row)
        # A case that someone added to a dataset is there for a reason, so its failure is news.
        unchosen = old or setting.same_tier or row.run.options.get("fuzz")
        if kind == "new" and unchosen and row in accounted_for:
            kind = _MOVED
        elif kind == "fixed" and row in lucky:
            kind = ""
        elif kind == "gone" and old and _for_want_of_hardware(old, row, setting):
            kind = "hardware"
        yield old, row, kind


def _drivers(devices: set[Device | None]) -> set[tuple[str, str]]:
    return {(device.name, device.version) for device in devices if device}


def _kind(before: Row | None, now: Row) -> str:
    """Going by this one check alone."""
    was = before.state if before else "not_run"
    if now.state == "failed":
        fatal = now.result.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
        return "" if was == "failed" or (fatal and _given_up(before)) else "new"
    if now.state == "not_run":
        return "" if was == "not_run" or (was == "failed" and _given_up(now)) else "gone"
    return "fixed" if now.state == "passed" and was in ("failed", "known") else ""


def _given_up(row: Row | None) -> bool:
    """Crashes end a kernel's run or take its device down, and at which case is down to chance."""
    return row is not None and row.result.outcome is Outcome.UNAVAILABLE and bool(row.result.device)


def _for_want_of_hardware(before: Row, now: Row, setting: Setting) -> bool:
    """A device that is software, such as PoCL or an emulator, runs on any processor."""
    if now.machine != now.run.host:
        return False  # a run knows the processor of its own machine only
    old, new = ((row.run.processor, row.run.beyond_processor) for row in (before, now))
    other_machine = old != new and bool(before.run.processor and now.run.processor)
    if now.result.outcome is Outcome.UNSUPPORTED:  # a device may lack a feature that a case needs
        return other_machine and setting.same_code and now.result.device != before.result.device
    was_gpu = bool(before.device and before.device.is_gpu)
    lacking = now.result.backend in now.run.beyond_processor or (was_gpu and other_machine)
    return lacking and not now.result.device


def _absent(
    unmatched: Sequence[Row],
    rows: Sequence[Row],
    baseline: Sequence[Row],
    setting: Setting,
    columns: set[Column],
) -> tuple[list[Row], list[Row]]:
    """The baseline's checks without a result now: those that are lost, and those replaced."""
    before, now = _machines(baseline), _machines(rows)
    refused = {(row.result.backend, row.result.case) for row in rows if row.state == "not_run"}
    unopened = {(r.result.kernel, r.result.backend): r for r in rows if not r.result.device}
    regenerated = setting.same_tier and (
        not setting.same_generator or bool({r.check for r in rows} - {r.check for r in baseline})
    )
    absent, replaced = [], []
    for row in unmatched:
        result, key = row.result, _subject(row)
        goes_on = now[key] >= before[key] and (result.backend, result.case) not in refused
        if row.run.options.get("fuzz") or (regenerated and goes_on):
            replaced.append(row)
            continue
        witness = unopened.get((result.kernel, result.backend))
        kind = "hardware" if witness and _for_want_of_hardware(row, witness, setting) else "gone"
        bare = attrs.evolve(result, weak=False, tolerance=None, known="", variant="")
        place = _nearest(row.column, columns)
        absent.append(
            attrs.evolve(row, result=bare, column=place, absent=True, change=kind, detail=_MISSING)
        )
    return absent, replaced


def _subject(row: Row) -> tuple[str, str, str]:
    return row.result.kernel, row.result.backend, row.result.dtype


def _machines(rows: Sequence[Row]) -> Counter[tuple[str, str, str]]:
    """On how many machines each kernel ran, by device and type. CI renames its machines."""
    return Counter(key for key, _ in {(_subject(r), r.column.machine) for r in rows if r.ran})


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
