"""One finding: the diagnosis, a map of wrong elements, the smallest case and a replay line."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from rich.console import Console

from kernelproof.notation import format_shape
from kernelproof.validation.diagnose.findings import Finding
from kernelproof.validation.report.wording import printable
from kernelproof.validation.session.results import Grid

_MAP_ROWS = 8


def print_finding(console: Console, finding: Finding) -> None:
    counts = Counter(failure.outcome for failure in finding.failures).most_common()
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts)
    console.print(
        f"\nFAILED {finding.kernel} on {', '.join(finding.backends)}: {outcomes}", style="bold red"
    )
    for statement in finding.diagnosis:
        console.print(f"  * {statement}", style="bold")
    for text in _details(finding):
        console.print(textwrap.indent(printable(text), "  "))


def _details(finding: Finding) -> Iterator[str]:
    example, shown = finding.example, finding.detail
    found = example.found
    if found and example.shrunk and _without_data(found.case) != _without_data(shown.case):
        yield f"first: {_without_data(found.case)}"
        yield from _indented(found.message, *_map(found.map))
    yield f"{'smallest' if example.shrunk else 'case'}: {_without_data(shown.case)}"
    yield from _indented(shown.message)
    if shown.expected and shown.actual:
        yield from _indented(
            *_values([*shown.inputs, shown.expected, shown.actual]), *_map(shown.map)
        )
    if worst := finding.worse_than_example:
        yield f"worst: {_without_data(worst.case)}"
        yield from _indented(worst.message)
    if example.printed.strip():
        yield "printed:"
        yield from _indented(example.printed.strip())
    if shown.replay:
        yield f"replay: {shown.replay}"


def _without_data(case_id: str) -> str:
    return re.sub(r" data=\[\S*$", "", case_id)


def _indented(*texts: str) -> Iterator[str]:
    return (textwrap.indent(text, "  ") for text in texts)


def _values(grids: list[Grid]) -> Iterator[str]:
    width = max((len(cell) for grid in grids for row in grid.rows for cell in row), default=0)
    for grid in grids:
        rows = [" ".join(cell.rjust(width) for cell in row) for row in grid.rows] or ["(empty)"]
        yield from _labelled(grid, rows)


def _map(grid: Grid | None) -> Iterator[str]:
    """Only where some elements are right, and so make a pattern."""
    if grid and not all(all(row) for row in grid.rows):
        first = next(index for index, row in enumerate(grid.rows) if any(row))
        start = max(0, min(first - 2, len(grid.rows) - _MAP_ROWS))
        part = Grid(
            grid.name,
            grid.shape,
            [grid.origin[0] + start, grid.origin[1]],
            grid.rows[start : start + _MAP_ROWS],
        )
        yield from _labelled(part, ["".join("x" if c else "." for c in row) for row in part.rows])


def _labelled(grid: Grid, rows: list[str]) -> Iterator[str]:
    note = ""
    if sum(map(len, grid.rows)) < math.prod(grid.shape):
        where = f"row {grid.origin[0]}, column {grid.origin[1]}"
        note = f"   (part of {format_shape(tuple(grid.shape))}, from {where})"
    for index, row in enumerate(rows):
        yield f"{grid.name:9} {row}{note}" if index == 0 else f"{'':9} {row}"
