"""Puts the results of one or more runs side by side, a column for each device."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from kernelproof.validation.report.stored import Run, RunInfo
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.replay import replay_command
from kernelproof.validation.session.results import Result


class Column(NamedTuple):
    backend: str
    device: str
    machine: str = ""
    """Named only where the same checks ran on several machines."""

    @property
    def label(self) -> str:
        return f"{self.backend} @ {self.machine}" if self.machine else self.backend


@attrs.define(eq=False)
class Row:
    result: Result
    column: Column
    machine: str
    run: RunInfo
    absent: bool = False
    """The baseline ran this check, and the run has no result for it."""
    change: str = ""

    @property
    def check(self) -> tuple[str, str, str]:
        """What stays the same from run to run. The seed does not."""
        return self.result.kernel, self.result.backend, self.result.case

    @property
    def state(self) -> str:
        """One of passed, failed, known and not_run."""
        outcome = self.result.outcome
        if self.absent or not outcome.ran:
            return "not_run"
        return "failed" if outcome.failed else outcome.value.removesuffix("_failure")

    @property
    def replay(self) -> str:
        """A pass stores no line, so one is made where the run tells which files it was given."""
        result = self.result
        if result.replay or self.run.command != "check" or not result.kernel:
            return result.replay
        asked = self.run.options
        files, timeout = asked.get("file", ()), float(asked.get("timeout", Options.timeout))
        return replay_command(
            result.case, files, result.kernel, result.backend, result.seed, timeout
        )


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """Shards share a column. Machines that ran the same checks get one each."""
    rows = [
        Row(result, Column(result.backend, result.device), machine or run.info.host, run.info)
        for run in runs
        for result, machine in run.entries
    ]
    origins: dict[object, tuple[str, str]] = {}
    shared = {
        row.result.backend
        for row in rows
        if origins.setdefault(row.check, (row.machine, row.run.id)) != (row.machine, row.run.id)
    }
    divided = [row for row in rows if row.result.backend in shared]
    runs_on: dict[tuple[Column, str], set[str]] = defaultdict(set)
    for row in divided:
        runs_on[row.column, row.machine].add(row.run.id)
    for row in divided:
        again = len(runs_on[row.column, row.machine]) > 1
        row.column = row.column._replace(machine=row.machine + f" {row.run.id}" * again)
    return rows


def labels(rows: Sequence[Row]) -> str:
    return ", ".join(column.label for column in sorted({row.column for row in rows}))


def states(rows: Sequence[Row]) -> Counter[str]:
    return Counter(row.state for row in rows)
