"""Op and type by device."""

from collections import Counter, defaultdict
from typing import TypeAlias

from kernelproof.validation.report.model import Report

Cells: TypeAlias = list[Counter[str]]
"""For each column, the number of checks in each state and with each kind of change.

"skipped" counts those that did not run and are no regression.
"""
ALL_TYPES = ""


def matrix(report: Report) -> dict[str, dict[str, Cells]]:
    """By op and then type, with the op's totals first."""
    place = {column: index for index, column in enumerate(report.columns)}
    cells: dict[tuple[str, str], Cells] = defaultdict(lambda: [Counter() for _ in place])
    kinds = Counter(
        (row.result.op, row.result.dtype, row.column, row.state, row.change)
        for row in report.all_rows
    )
    for (op, dtype, column, state, change), count in kinds.items():
        skipped = state in ("not_run", "absent") and change != "gone"
        for key in {(op, ALL_TYPES), (op, dtype)}:
            cells[key][place[column]].update(
                {state: count, change: count, "skipped": count * skipped}
            )
    table: dict[str, dict[str, Cells]] = defaultdict(dict)
    for op, dtype in sorted(cells):
        table[op][dtype] = cells[op, dtype]
    return table
