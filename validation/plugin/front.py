"""Runs the checks through pytest, untouched by the project's pytest settings, with our output."""

import os
import time
from collections.abc import Sequence
from typing import Any

import attrs
import pytest
from execnet import XSpec
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from kernelproof.case import Case
from kernelproof.device_impl.runtime.memory import workers_that_fit
from kernelproof.device_impl.runtime.processes import cores
from kernelproof.errors import UsageError, unknown
from kernelproof.validation import plugin
from kernelproof.validation.plugin.collecting import PLANNED
from kernelproof.validation.plugin.controller import Controller
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.session.plan import Check, Item, Plan, plan
from kernelproof.validation.session.selection import selected_kernels
from kernelproof.validation.session.session import Session

_WORTH_WORKERS = 3000  # fewer checks are done before a second process has imported torch
_WORTH_ELEMENTS = 1 << 34  # in all cases; tensors go to a kernel and back on one core
_SECONDS_BETWEEN_LINES = 20  # of progress, where the output is no terminal
_MODES = ("worksteal", "load", "each")
_UNUSED_PLUGINS = (
    *("terminal", "cacheprovider", "logging", "warnings", "faulthandler", "junitxml"),
    "unraisableexception",
)
# No argument is a bare path, which would break remote workers.
_ARGUMENTS = (
    *(f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--assert=plain"),
    *("--disable-plugin-autoload", "-pxdist.plugin", f"-p{plugin.__name__}", "--kp-check"),
    *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
    "--capture=no",
)


@attrs.frozen
class Workers:
    """Where checks run: in so many local processes, or on xdist's `--tx` workers."""

    count: str | None = None
    specs: tuple[str, ...] = ()
    mode: str = "worksteal"

    def __attrs_post_init__(self) -> None:
        if self.mode not in _MODES:
            raise UsageError(unknown("mode of --dist", self.mode, _MODES))
        if self.count not in (None, "auto", "logical") and not str(self.count).isdecimal():
            raise UsageError(f"-n is a number of processes or auto, not {self.count!r}")
        if self.count and self.specs:
            raise UsageError("give -n or --tx, not both; --tx 4*popen is four local workers")
        if self.mode == "each" and not self.specs:
            raise UsageError("--dist each needs the workers, each as --tx SPEC")
        for spec in self.specs:
            _in_own_folder(spec)

    def arguments(self, checks: int, cases: Sequence[Case] = ()) -> list[str]:
        if self.specs:
            specs = [f"--tx={_in_own_folder(spec)}" for spec in self.specs]
            return [*specs, f"--dist={self.mode}", "--max-worker-restart=0"]
        is_long = checks >= _WORTH_WORKERS or sum(case.size for case in cases) > _WORTH_ELEMENTS
        count = self.count or (_as_many_as_fit(cases) if is_long else "0")
        return [f"--numprocesses={count}", f"--dist={self.mode}"]


def _as_many_as_fit(cases: Sequence[Case]) -> str:
    fitting = workers_that_fit(cases)
    return "auto" if fitting >= cores() else str(fitting if fitting > 1 else 0)


def _in_own_folder(spec: str) -> str:
    """Without a `chdir`, xdist would move a remote worker into an empty folder."""
    try:
        parsed = XSpec(spec.rpartition("*")[2])
    except (ValueError, AttributeError, IndexError):
        parsed = XSpec("unknown")
    if not (parsed.popen or parsed.ssh or parsed.socket):
        raise UsageError(f"--tx takes popen, ssh=HOST or socket=HOST:PORT, not {spec!r}")
    return spec if parsed.popen or parsed.chdir else f"{spec}//chdir=."


def run_checks(recorder: Recorder, workers: Workers) -> int:
    """Run, print the summary and return the exit status. Bad input raises `UsageError`."""
    controller = Controller(Session(recorder))
    options = recorder.options
    # Planning takes seconds, so it is done here only to choose the workers, and then kept.
    planned = None if workers.count or workers.specs else plan(selected_kernels(options), options)
    cases = list({item.case for item in planned or () if isinstance(item, Check)})
    arguments = [*_ARGUMENTS, *workers.arguments(len(planned or ()) // options.part()[1], cases)]
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    with _Display(controller) as display:
        pytest.main(arguments, [controller, display, _Planned(planned)])
    controller.finish()
    if controller.refusal:
        raise UsageError(controller.refusal)
    console = plain_console()
    for traceback in controller.tracebacks[:3]:
        console.print(traceback)
    controller.session.print_summary(console)
    return controller.session.status


@attrs.frozen(eq=False)
class _Planned:
    checks: Plan[Item] | None

    def pytest_configure(self, config: pytest.Config) -> None:
        if self.checks:
            config.stash[PLANNED] = self.checks


class _Display:
    """Shows progress in place of pytest's terminal."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._console = plain_console(stderr=True)
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._progress = Progress(
            *columns, TextColumn("{task.description}"), console=self._console, transient=True
        )
        self._task = self._progress.add_task("", total=None)
        self._done = self._failed = 0
        self._last_line = time.monotonic()
        self._connected = False

    def __enter__(self) -> "_Display":
        if self._console.is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def pytest_collection(self) -> None:
        self._connected = True

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._done, self._failed = self._done + 1, self._failed + report.failed
        total, failed = self._done + self._controller.pending, f"{self._failed} failed"
        if self._console.is_terminal:
            description = failed if self._failed else ""
            self._progress.update(
                self._task, completed=self._done, total=total, description=description
            )
        elif time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._console.print(f"{self._done} of {total} checks, {failed}")

    def pytest_internalerror(self, excrepr: object, excinfo: Any) -> bool:
        if self._connected:
            self._controller.tracebacks.append(str(excrepr))
        else:
            self._controller.refusal = f"cannot start the workers: {excinfo.exconly()}"
        return True
