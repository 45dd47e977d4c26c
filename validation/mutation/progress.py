"""Shows how far a campaign has got: a bar on a terminal, and now and then a line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.progress import MofNCompleteColumn, Progress, TextColumn

from kernelproof.validation.report.terminal.console import plain_console

_LOG_SECONDS = 60


@contextmanager
def meter(what: str) -> Iterator[Callable[[int, int, str], None]]:
    """Gives a function that takes the number done, the total and a remark."""
    console, logged = plain_console(stderr=True), time.monotonic()
    counts = MofNCompleteColumn(), TextColumn("{task.fields[remark]}")
    bar = Progress(*Progress.get_default_columns(), *counts, console=console, transient=True)
    task = bar.add_task(what, total=None, remark="")

    def show(done: int, total: int, remark: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, total=total, remark=remark)
        if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{done:,} of {total:,} {what}, {remark}")

    with bar if console.is_terminal else nullcontext():
        yield show
