"""Checks as pytest items, in the process that runs them.

A report's `kernelproof` attribute holds a `refusal` of bad input, an `error` of our own, or
an `update` for the session and, the first time, a remote worker's `versions`.
"""

import traceback
from pathlib import Path
from typing import Any, Literal

import psutil
import pytest

from kernelproof.device_impl.runtime.patches import Patches
from kernelproof.device_impl.runtime.processes import die_with_parent
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.plugin import OPTIONS
from kernelproof.validation.session.environment import fingerprints, versions
from kernelproof.validation.session.plan import Item, not_run
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.update import Update

_RUNNING = "kernelproof-running"


class CheckItem(pytest.Item):
    def __init__(self, *, check: Item, **node: Any) -> None:
        super().__init__(**node)
        self.check = check
        self.update = Update()

    def runtest(self) -> None:
        self.update = running_for(self.config).runner.run(self.check)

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
        self._config = config
        self.notices: list[str] = []
        self._bare = not config.pluginmanager.has_plugin("terminal")
        worker_input = getattr(config, "workerinput", {})
        self._greeting = {}
        if worker_input.get("kp_machine"):
            self._greeting["versions"] = versions() | fingerprints(config.stash[OPTIONS].file)
        if worker_input.get("kp_child"):
            die_with_parent()

    def start(self) -> None:
        """Once all is collected, since what tests go on to change is none of a kernel's code."""
        config = self._config
        # Under `kernelproof check` only a kernel's file could have patched another's modules.
        alone = config.getoption("--kp-check")
        patches = None if alone else Patches.made_so_far()
        self.runner = Runner(config.stash[OPTIONS], config.invocation_params.dir, patches)
        if alone:  # the budget is then for the whole command
            self.runner.clock.started = psutil.Process().create_time()
        config.add_cleanup(self.runner.stop)  # a worker in a socket server has no exit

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
            skipped = not_run(item.check, Outcome.UNAVAILABLE, f"skipped by pytest: {error}")
            return self._report_of(item, call, Update([skipped]))
        if error:
            text = "".join(traceback.format_exception(error))
            return _report(item, call, "failed", text, kernelproof={"error": repr(error)})
        if call.when != "call":
            return None
        update, item.update = item.update, Update()
        return self._report_of(item, call, update)

    def _report_of(
        self, item: CheckItem, call: pytest.CallInfo[None], update: Update
    ) -> pytest.TestReport:
        update.notices.extend(self.notices)
        news = {"update": update.to_text(), **self._greeting}
        self._greeting, self.notices = {}, []
        telling = max(update.results, key=lambda r: (r.outcome.failed, r.outcome.ran))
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
