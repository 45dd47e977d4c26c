"""The numbers behind the page's plots."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import attrs

from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.findings import Finding
from kernelproof.validation.report.model import Report
from kernelproof.validation.report.rows import Row
from kernelproof.validation.report.stored import RunInfo
from kernelproof.validation.session.results import Detail, Grid

_SHADES = 4


@attrs.frozen
class BoundUse:
    """Of one kernel on one device, over the passes that have any error."""

    worst: Row
    median: float
    most: float
    before: float | None


@attrs.frozen
class TrendPoint:
    runs: Sequence[RunInfo]
    failed: int | None
    ran: int | None
    bound_used: float | None

    @property
    def finished(self) -> bool:
        return all(info.finished for info in self.runs)


@attrs.frozen
class HeatMap:
    grid: Grid
    width: int
    height: int
    paths: dict[int, str]
    """SVG outlines of the wrong elements by shade; the last is for NaN and infinity."""
    least: float | None
    most: float | None


def bound_use(report: Report) -> tuple[list[BoundUse], list[str]]:
    """Each kernel's use of its bounds, and the kernels whose passes were all exact."""
    now, before = _inexact(report.rows), _inexact(report.rows_before)
    uses = []
    for key, rows in now.items():
        earlier = _share(before[key][-1]) if key in before else None
        median = statistics.median(map(_share, rows))
        uses.append(BoundUse(rows[-1], median, _share(rows[-1]), earlier))
    passing = {row.result.kernel for row in report.rows if row.state == "passed"}
    exact = passing - {kernel for kernel, _ in now}
    return sorted(uses, key=lambda use: (-round(use.most, 2), -use.median)), sorted(exact)


def _share(row: Row) -> float:
    return row.result.bound_used or 0


def _inexact(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    groups = defaultdict(list)
    for row in sorted(filter(_share, rows), key=_share):
        groups[row.result.kernel, row.column.label].append(row)
    return groups


def trend(report: Report) -> list[TrendPoint]:
    return [_point(runs) for runs in report.trend]


def _point(runs: Sequence[RunInfo]) -> TrendPoint:
    if not all(info.counts for info in runs):
        return TrendPoint(runs, None, None, None)
    counts = {outcome: sum(info.counts.get(outcome, 0) for info in runs) for outcome in Outcome}
    shares = [info.bound_used for info in runs if info.bound_used is not None]
    return TrendPoint(
        runs,
        failed=sum(count for outcome, count in counts.items() if outcome.failed),
        ran=sum(count for outcome, count in counts.items() if outcome.ran),
        bound_used=statistics.fmean(shares) if shares else None,
    )


def most_telling(finding: Finding) -> Detail:
    """The detail that shows the pattern best: a large one, with right and wrong elements."""

    def pattern(detail: Detail) -> tuple[bool, int]:
        cells = [cell for row in detail.map.rows for cell in row] if detail.map else []
        return not all(cells), len(cells)

    found = [failure.found for failure in (finding.example, *finding.failures) if failure.found]
    return max(found, key=pattern, default=finding.detail)


def heat_map(grid: Grid) -> HeatMap:
    errors = [float(cell) for row in grid.rows for cell in row if cell]
    finite = [error for error in errors if 0 < error < math.inf]
    least, most = min(finite, default=None), max(finite, default=None)
    if least and most and least < most:
        least = min(least, most / 10) or least  # so that like errors get like shades

    def shade(cell: str) -> int | None:
        """Errors span many magnitudes, so the scale is logarithmic."""
        if not cell or not math.isfinite(error := float(cell)):
            return _SHADES if cell else None
        if not (least and most and least < most):
            return _SHADES - 1
        span = math.log(most) - math.log(least)
        return round((math.log(max(error, least)) - math.log(least)) / span * (_SHADES - 1))

    paths: dict[int, str] = defaultdict(str)
    for y, row in enumerate(grid.rows):
        x = 0
        for level, cells in groupby(row, shade):
            length = len([*cells])
            if level is not None:
                paths[level] += f"M{x} {y}h{length}v1H{x}z"
            x += length
    width = max(map(len, grid.rows), default=0)
    return HeatMap(grid, width, len(grid.rows), paths, least, most)
