"""Shows how far a campaign has got: a bar on a terminal, and now and then a line in a log."""

import time
from typing import Self

from rich.progress import MofNCompleteColumn, Progress, TextColumn

from kernelproof.validation.report.terminal.console import plain_console

_LOG_SECONDS = 60


class Meter:
    def __init__(self, what: str, total: int) -> None:
        self._what, self._done, self._total = what, 0, total
        self._console = plain_console(stderr=True)
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[remark]}"),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(what, total=total, remark="")
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def advance(self, steps: int) -> None:
        self.show(self._done + steps, self._total, "all passed")

    def show(self, done: int, total: int, remark: str) -> None:
        self._done = done
        self._bar.update(self._task, completed=done, total=total, remark=remark)
        if not self._console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self._console.print(f"{done:,} of {total:,} {self._what}, {remark}")
