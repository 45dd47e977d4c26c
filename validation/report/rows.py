"""Puts the results of one or more runs side by side, a column for each device."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import attrs

from kernelproof.validation.report.stored import Device, Run, RunInfo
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
    detail: str = ""
    """What the change is, in words."""

    @property
    def check(self) -> tuple[str, str, str]:
        """What identifies the check across runs, whose seeds may differ."""
        return self.result.kernel, self.result.backend, self.result.case

    @property
    def state(self) -> str:
        """One of passed, failed, known, not_run and absent."""
        outcome = self.result.outcome
        if self.absent:
            return "absent"
        if not outcome.ran:
            return "not_run"
        return "failed" if outcome.failed else outcome.value.removesuffix("_failure")

    @property
    def device(self) -> Device | None:
        own = self.result.backend, self.result.device
        return next((d for d in self.run.devices if (d.backend, d.name) == own), None)

    @property
    def ran(self) -> bool:
        return not self.absent and self.result.outcome.ran

    @property
    def failing(self) -> bool:
        """Whether it fails, as a known failure or otherwise."""
        return self.state in ("failed", "known")

    @property
    def replay(self) -> str:
        """A pass stores no line, so one is made where the run tells which files it was given."""
        result = self.result
        stored = result.replay or result.outcome.failed  # an unconfirmed failure has none
        if stored or self.run.command != "check" or not (result.kernel and result.case):
            return self.in_folder(result.replay)
        asked = self.run.options
        files, timeout = asked.get("file", ()), float(asked.get("timeout", Options.timeout))
        return self.in_folder(
            replay_command(result.case, files, result.kernel, result.backend, result.seed, timeout)
        )

    def in_folder(self, line: str) -> str:
        """A replay line that works wherever it is pasted. A Python call has no paths to find."""
        if self.run.folder and line.startswith("kernelproof "):
            return f"cd {shlex.quote(self.run.folder)} && {line}"
        return line


Pair: TypeAlias = tuple[Row | None, Row | None]
"""One check in the baseline and in the run. Either may lack it."""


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
    runs_on: dict[tuple[Column, str, object], set[str]] = defaultdict(set)
    for row in divided:
        runs_on[row.column, row.machine, row.check].add(row.run.id)
    repeated = {(column, machine) for (column, machine, _), ids in runs_on.items() if len(ids) > 1}
    for row in divided:
        again = (row.column, row.machine) in repeated
        row.column = row.column._replace(machine=row.machine + f" {row.run.id}" * again)
    return rows


def labels(rows: Sequence[Row]) -> str:
    return ", ".join(column.label for column in sorted({row.column for row in rows}))
