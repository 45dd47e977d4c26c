"""Checks as pytest items, in the process that runs them.

A report's `kernelproof` attribute holds a `refusal` of bad input, an `error` of our own, or
`results` with the `devices` that are new and, the first time, a remote worker's `versions`.
"""

import json
import traceback
from pathlib import Path
from typing import Any, Literal

import pytest

from kernelproof.device_impl.runtime.client import stop_workers
from kernelproof.device_impl.runtime.processes import die_with_parent
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.plugin import OPTIONS
from kernelproof.validation.session.environment import fingerprints, versions
from kernelproof.validation.session.fuzzing import Search
from kernelproof.validation.session.plan import Check
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner

_RUNNING = "kernelproof-running"


class CheckItem(pytest.Item):
    def __init__(self, *, check: Check | Search, **node: Any) -> None:
        super().__init__(**node)
        self.check = check
        self.results: list[Result] = []

    def runtest(self) -> None:
        self.results = self.check.run(running_for(self.config).runner)

    def run_without_setup(self) -> None:
        """Sends one of the five events of a test, which together cost about as much as a check."""
        call = pytest.CallInfo.from_call(self.runtest, "call", reraise=KeyboardInterrupt)
        report = running_for(self.config).pytest_runtest_makereport(self, call)
        self.config.hook.pytest_runtest_logreport(report=report)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def running_for(config: pytest.Config) -> "_Running":
    if not config.pluginmanager.has_plugin(_RUNNING):
        config.pluginmanager.register(_Running(config), _RUNNING)
    running: _Running = config.pluginmanager.get_plugin(_RUNNING)  # type: ignore[assignment]
    return running


class _Running:
    def __init__(self, config: pytest.Config) -> None:
        self.runner = Runner(config.stash[OPTIONS])
        self.notices: list[str] = []
        self._told: set[str] = set()
        self._bare = not config.pluginmanager.has_plugin("terminal")
        worker_input = getattr(config, "workerinput", {})
        self._greeting = {}
        if worker_input.get("kp_machine"):
            self._greeting["versions"] = versions() | fingerprints(self.runner.options.file)
        if worker_input.get("kp_child"):
            die_with_parent()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Under `kernelproof check` there are no marks, fixtures or plugins of the user's."""
        if not (self._bare and item.config.getoption("--kp-check") and isinstance(item, CheckItem)):
            return None
        item.run_without_setup()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        if not isinstance(item, CheckItem):
            return None
        error = call.excinfo and call.excinfo.value
        if isinstance(error, UsageError):
            return _report(item, call, "failed", str(error), kernelproof={"refusal": str(error)})
        if isinstance(error, pytest.skip.Exception):
            return self._report_of(item, call, [_skipped(item.check, str(error))])
        if error:
            text = "".join(traceback.format_exception(error))
            return _report(item, call, "failed", text, kernelproof={"error": repr(error)})
        if call.when != "call":
            return None
        results, item.results = item.results, []
        return self._report_of(item, call, results)

    def pytest_sessionfinish(self) -> None:
        """A worker inside a socket server has no exit at which they would stop."""
        stop_workers()

    def _report_of(
        self, item: CheckItem, call: pytest.CallInfo[None], results: list[Result]
    ) -> pytest.TestReport:
        new = {t: d for t, d in self.runner.devices.items() if t not in self._told}
        self._told |= set(new)
        news = {
            "results": json.dumps([result.to_json() for result in results]),
            "devices": {
                target: {"name": info.name, "version": info.version, "emulated": info.emulated}
                for target, info in new.items()
            },
            "notices": self.notices,
            **self._greeting,
        }
        self._greeting, self.notices = {}, []
        telling = max(results, key=lambda r: (r.outcome.failed, r.outcome.ran))
        text = f"{telling.outcome}: {telling.message}"
        if telling.outcome.failed:
            return _report(item, call, "failed", f"{text}\n{telling.replay}", kernelproof=news)
        if telling.outcome is Outcome.PASSED:
            return _report(item, call, "passed", None, kernelproof=news)
        known = {"wasxfail": telling.known} if telling.known else {}
        return _report(item, call, "skipped", (str(item.path), 0, text), kernelproof=news, **known)


def _report(
    item: pytest.Item,
    call: pytest.CallInfo[None],
    outcome: Literal["passed", "failed", "skipped"],
    text: Any,
    **extra: Any,
) -> pytest.TestReport:
    extra |= {"duration": call.duration, "start": call.start, "stop": call.stop}
    assert call.when != "collect"
    return pytest.TestReport(item.nodeid, item.location, {}, outcome, text, call.when, **extra)


def _skipped(check: Check | Search, reason: str) -> Result:
    case = check.case if isinstance(check, Check) else None
    return Result(
        case=case.id if case else "",
        op=case.op.name if case else "",
        dtype=case.dtype.value if case else "",
        kernel=check.kernel.name if check.kernel else "",
        backend=check.target,
        device="",
        outcome=Outcome.UNAVAILABLE,
        message=f"skipped by pytest: {reason}",
    )
