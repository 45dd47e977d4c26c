"""All that a report says, whichever form it is written in."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import attrs

from kernelproof.device_impl.lengths import by_length
from kernelproof.validation.diagnose.findings import Finding, findings
from kernelproof.validation.report.captions import when
from kernelproof.validation.report.caveats import Caveat, caveats
from kernelproof.validation.report.changes import Changes, compare
from kernelproof.validation.report.figures import read_figures
from kernelproof.validation.report.history import (
    EARLIER,
    earlier_runs,
    history_of,
    previous_run,
    runs_in,
)
from kernelproof.validation.report.rows import Column, Row, rows_of
from kernelproof.validation.report.shards import missing_shards
from kernelproof.validation.report.stored import INFO, Run, RunInfo, read_run
from kernelproof.validation.report.versions import Differences
from kernelproof.validation.report.wording import counted

_LONGEST_TREND = 30


@attrs.frozen
class Conclusion:
    kind: str
    """passed, regressed, failed, nothing_ran or incomplete."""
    headline: str
    reasons: list[str] = attrs.field(factory=list)


class Report:
    """With `whole`, no more runs are to come, so a missing shard makes the report incomplete."""

    def __init__(
        self, runs: Sequence[Run], baseline: Sequence[Run] = (), whole: bool = False
    ) -> None:
        self.runs = [run.info for run in runs]
        self.baseline = [run.info for run in baseline]
        self.folders = [run.folder for run in runs if run.folder]
        self.figures = read_figures(self.folders)
        self.rows = rows_of(runs)
        self.rows_before = rows_of(baseline)
        self.differences = Differences(self.runs, self.baseline)
        self.changes = self._compared() if baseline else None
        self.counts = Counter(row.state for row in self.rows)
        self.whole = whole
        self._histories = [history_of(run.folder, run.info) for run in runs]
        self.histories = {history.resolve() for history in self._histories if history}
        self._missing_shards = _missing_shards(runs) if whole else []

    def _compared(self) -> Changes:
        """An exploration finds its cases anew, so one that it has not found again is no loss."""
        explored = {entry.name for info in self.runs for entry in info.coverage}
        former = {
            (entry.kernel, entry.backend, case)
            for info in self.baseline
            for entry in info.coverage
            if entry.name in explored
            for case in entry.cases
        } - {row.check for row in self.rows}
        kept = [row for row in self.rows_before if row.check not in former]
        changes = compare(self.rows, kept, self.differences)
        changes.replaced += [row for row in self.rows_before if row.check in former and row.ran]
        return changes

    @cached_property
    def all_rows(self) -> list[Row]:
        """The rows of the runs, and those that only the baseline has."""
        return self.rows + (self.changes.absent if self.changes else [])

    @cached_property
    def columns(self) -> list[Column]:
        return sorted(
            {row.column for row in self.all_rows}, key=lambda c: (by_length(c.backend), c)
        )

    @cached_property
    def findings(self) -> list[tuple[Finding, list[Row]]]:
        """Each with the rows of its failures. What is new comes first."""
        row_of = {id(row.result): row for row in self.rows}
        found = findings([row.result for row in self.rows]) if self.counts["failed"] else []
        with_rows = [(f, [row_of[id(failure)] for failure in f.failures]) for f in found]
        return sorted(with_rows, key=lambda pair: not any(row.change for row in pair[1]))

    @cached_property
    def finding_of(self) -> dict[Row, int]:
        """The number of each failure's finding, from 1."""
        return {row: n for n, (_, rows) in enumerate(self.findings, start=1) for row in rows}

    @cached_property
    def caveats(self) -> list[Caveat]:
        unread = [Caveat("Unreadable figures", self.figures.errors)] if self.figures.errors else []
        return caveats(self.rows, self.runs) + unread

    @cached_property
    def trend(self) -> Sequence[Sequence[RunInfo]]:
        """Oldest first; each point has a run for each of the report's runs."""
        if not self.histories:
            return [self.baseline, self.runs] if self.baseline else []
        series = [
            [info, *reversed(earlier_runs(history, info).values())]
            for history, info in zip(self._histories, self.runs, strict=True)
            if history
        ]
        return [*zip(*series, strict=False)][:_LONGEST_TREND][::-1]

    @property
    def comparison(self) -> str:
        return f"since {when(self.baseline)}: {self.changes}" if self.changes else ""

    @property
    def regressed(self) -> bool:
        """Without a baseline every failure is new. A run that broke off has always regressed."""
        if self.conclusion.kind in ("incomplete", "nothing_ran"):
            return True
        # A run can fail without a failing check, as when a new kernel declines all its cases.
        failed_before = any(info.status != "passed" for info in self.baseline)
        newly_failed = self.conclusion.kind == "failed" and not failed_before
        return newly_failed or bool(self.changes and self.changes.regressed)

    @cached_property
    def conclusion(self) -> Conclusion:
        failed, ran = self.counts["failed"], len(self.rows) - self.counts["not_run"]
        problems = [problem for info in self.runs for problem in info.shortfalls]
        if problems := problems + self._missing_shards:
            planned = sum((info.planned or 0) + info.unplanned for info in self.runs)
            so_far = f": {len(self.rows):,} of {planned:,} checks have a result"
            headline = "Incomplete" + so_far * (planned > len(self.rows))
            return Conclusion("incomplete", headline, list(dict.fromkeys(problems)))
        new, gone = (self.changes.count(k) if self.changes else 0 for k in ("new", "gone"))
        if new:
            return Conclusion("failed", f"{counted(new, 'check')} newly failing")
        if failed:
            still = "still " if self.changes else ""
            return Conclusion("failed", f"{failed:,} of {counted(ran, 'check')} {still}failing")
        if reasons := [info.reason for info in self.runs if info.status == "failed"]:
            return Conclusion("failed", "Failed, for what did not run", reasons)
        if not ran:
            return Conclusion("nothing_ran", "Nothing ran")
        if gone:
            return Conclusion(
                "regressed", f"No failures, but {counted(gone, 'check')} no longer run"
            )
        return Conclusion("passed", f"{counted(self.counts['passed'], 'check')} passed")


def example_of(finding: Finding, rows: Sequence[Row]) -> Row:
    return next(row for row in rows if row.result is finding.example)


def baseline_of(runs: Sequence[Run]) -> list[Run]:
    """The baseline that each run was given, if it is still there, or else the previous run."""
    found: dict[Path | None, Run] = {}
    for run in runs:
        given = [Path(path) for path in run.info.asked.baseline if Path(path, INFO).exists()]
        found |= {folder: read_run(folder) for folder in given if folder not in found}
        history = None if given else history_of(run.folder, run.info)
        if history and (previous := previous_run(history, run.info)):
            found[previous.folder] = previous
    return [*found.values()]


def _missing_shards(runs: Sequence[Run]) -> list[str]:
    """Earlier runs are read too, since a shard that never ran leaves last night's in its place."""
    replaced = {r.info.id: [*runs_in(r.folder / EARLIER).values()] for r in runs if r.folder}
    return missing_shards([run.info for run in runs], replaced)
