"""Runs the checks through pytest, untouched by the project's pytest settings, with our output."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

import pytest
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from kernelproof.validation import plugin
from kernelproof.validation.options import Options
from kernelproof.validation.plan import declared_kernels, plan
from kernelproof.validation.results import Result
from kernelproof.validation.runner import Runner
from kernelproof.validation.status import Status, status_of
from kernelproof.validation.terminal.summary import plain_console, print_findings, print_overview

_WORTH_WORKERS = 3000  # fewer checks are done before a second process has imported torch
_SECONDS_BETWEEN_LINES = 20  # of progress, where the output is no terminal


def run_checks(options: Options, workers: str | None) -> int:
    Runner(options)
    total = len(plan(declared_kernels(options.file), options))
    console = plain_console()
    if not total:
        console.print("nothing ran: no kernel and case match the selection")
        return Status.NOTHING_RAN
    if options.seed is None:
        options = dataclasses.replace(options, seed=plugin.new_seed(options))
    workers = workers or ("auto" if total >= _WORTH_WORKERS else "0")
    os.environ.pop("PYTEST_ADDOPTS", None)
    with _Watcher(total) as watcher:
        exit_code = pytest.main([*_arguments(options), f"--numprocesses={workers}"], [watcher])
    print_findings(console, watcher.results)
    print_overview(console, watcher.results)
    status, reason = status_of(watcher.results, options)
    if watcher.errors or exit_code not in set(Status) - {Status.BAD_INPUT}:
        console.print(*dict.fromkeys(watcher.errors), sep="\n")
        status, reason = Status.FAILED, f"the run is incomplete; so far {reason}"
    style = "bold green" if status is Status.PASSED else "bold red"
    console.print(
        f"{reason} ({options.tier}, seed {options.seed}, {watcher.seconds:.1f} s)", style=style
    )
    return status


def _arguments(options: Options) -> list[str]:
    """No argument is a bare path, which would break remote workers."""
    arguments = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--assert=plain"]
    arguments += [
        "--disable-plugin-autoload",
        "-pxdist.plugin",
        f"-p{plugin.__name__}",
        "--kp-check",
    ]
    unused = ("terminal", "cacheprovider", "logging", "warnings", "faulthandler", "junitxml")
    arguments += [f"-pno:{name}" for name in unused] + ["--capture=no"]
    for field in dataclasses.fields(options):
        given = getattr(options, field.name)
        values: Sequence[Any] = given if isinstance(given, tuple) else [given]
        arguments += [f"{plugin.flag(field.name)}={value}" for value in values if value is not None]
    return arguments


class _Watcher:
    def __init__(self, total: int) -> None:
        self.results: list[Result] = []
        self.errors: list[str] = []
        self._console = plain_console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        hidden = not self._console.is_terminal
        self._progress = Progress(*columns, console=self._console, transient=True, disable=hidden)
        self._task = self._progress.add_task("", total=total)
        self._total, self._done, self._failed = total, 0, 0
        self._start = self._last_line = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def __enter__(self) -> "_Watcher":
        self._progress.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, "kp_results"):
            self.errors += [report.longreprtext] if report.failed else []
            return
        self.results += map(Result.from_json, report.kp_results)
        self._done, self._failed = self._done + 1, self._failed + report.failed
        failures = f"{self._failed} failed" if self._failed else ""
        self._progress.update(self._task, completed=self._done, description=failures)
        if self._progress.disable and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._console.print(f"{self._done} of {self._total} checks, {self._failed} failed")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.errors += [report.longreprtext] if report.failed else []
