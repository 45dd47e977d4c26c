"""Why checks that ran in the baseline have not run again, and whether that is a loss."""

from collections import Counter
from collections.abc import Sequence

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.report.rows import Column, Row
from kernelproof.validation.report.versions import Differences

_MISSING = "missing from this run"


def lacks_hardware(before: Row, now: Row, differences: Differences) -> bool:
    """Whether other hardware explains why a check no longer runs. Emulators need none."""
    if now.machine != now.run.host:
        return False  # a run knows the processor of its own machine only
    old, new = ((row.run.processor, row.run.beyond_processor) for row in (before, now))
    other_machine = old != new and bool(before.run.processor and now.run.processor)
    if now.result.outcome is Outcome.UNSUPPORTED:  # a device may lack a feature that a case needs
        return other_machine and differences.same_code and now.result.device != before.result.device
    was_gpu = bool(before.device and before.device.is_gpu)
    lacking = now.result.backend in now.run.beyond_processor or (was_gpu and other_machine)
    return lacking and not now.result.device


def absent_and_replaced(
    unmatched: Sequence[Row],
    rows: Sequence[Row],
    baseline: Sequence[Row],
    differences: Differences,
    columns: set[Column],
) -> tuple[list[Row], list[Row]]:
    """The baseline's checks without a result now: those that are lost, and those replaced."""
    before, now = _machines(baseline), _machines(rows)
    refused = {(row.result.backend, row.result.case) for row in rows if row.state == "not_run"}
    unopened = {(r.result.kernel, r.result.backend): r for r in rows if not r.result.device}
    regenerated = differences.same_tier and (
        not differences.same_generator
        or bool({r.check for r in rows} - {r.check for r in baseline})
    )
    absent, replaced = [], []
    for row in unmatched:
        result, key = row.result, _subject(row)
        goes_on = now[key] >= before[key] and (result.backend, result.case) not in refused
        if row.run.options.get("fuzz") or (regenerated and goes_on):
            replaced.append(row)
            continue
        skipped = unopened.get((result.kernel, result.backend))
        kind = "hardware" if skipped and lacks_hardware(row, skipped, differences) else "gone"
        bare = attrs.evolve(result, weak=False, level=None, tolerance=None, known="", variant="")
        place = nearest_column(row.column, columns)
        absent.append(
            attrs.evolve(row, result=bare, column=place, absent=True, change=kind, detail=_MISSING)
        )
    return absent, replaced


def _subject(row: Row) -> tuple[str, str, str]:
    return row.result.kernel, row.result.backend, row.result.dtype


def _machines(rows: Sequence[Row]) -> Counter[tuple[str, str, str]]:
    """On how many machines each kernel ran, by device and type. CI renames its machines."""
    return Counter(key for key, _ in {(_subject(r), r.column.machine) for r in rows if r.ran})


def nearest_column(column: Column, columns: set[Column]) -> Column:
    alike = [c for c in columns if (c.backend, c.machine) == (column.backend, column.machine)]
    return alike[0] if len(alike) == 1 else column
