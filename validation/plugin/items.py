"""Planned checks as pytest items, in the process that runs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pytest

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.loading import kernels_of
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.plan import Check, declared_kernels, plan, require_distinct_names
from kernelproof.validation.plugin import OPTIONS
from kernelproof.validation.results import Result
from kernelproof.validation.runner import Runner

_COLLECTED = pytest.StashKey[list[Kernel]]()


class CheckItem(pytest.Item):
    def __init__(self, *, check: Check, running: "_Running", **node: Any) -> None:
        super().__init__(**node)
        self.check = check
        self.running = running
        self.results: list[Result] = []

    def runtest(self) -> None:
        self.results = self.check.run(self.running.runner)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class _Running:
    """Puts results on the reports, on which xdist carries them to the controller."""

    def __init__(self, config: pytest.Config) -> None:
        self.runner = Runner(config.stash[OPTIONS])
        self._told: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        if not isinstance(item, CheckItem) or call.when != "call" or call.excinfo:
            return None
        results, item.results = item.results, []
        new = {t: d for t, d in self.runner.devices.items() if t not in self._told}
        self._told |= set(new)
        devices = {
            t: {"name": d.name, "version": d.version, "emulated": d.emulated}
            for t, d in new.items()
        }
        extra: dict[str, Any] = {
            "kp_results": [r.to_json() for r in results],
            "kp_devices": devices,
        }
        telling = max(results, key=lambda r: (r.outcome.failed, r.outcome.ran))
        outcome: Literal["passed", "failed", "skipped"] = "passed"
        text: Any = None
        if telling.outcome.failed:
            outcome, text = "failed", f"{telling.outcome}: {telling.message}\n{telling.replay}"
        elif telling.outcome is not Outcome.PASSED:
            outcome, text = "skipped", (str(item.path), 0, f"{telling.outcome}: {telling.message}")
            extra |= {"wasxfail": telling.known} if telling.known else {}
        timing = {"duration": call.duration, "start": call.start, "stop": call.stop}
        return pytest.TestReport(
            item.nodeid, item.location, {}, outcome, text, "call", **timing, **extra
        )


def _items(parent: pytest.Collector, kernels: Sequence[Kernel]) -> list[pytest.Item]:
    config = parent.config
    if not config.pluginmanager.has_plugin("kernelproof-running"):
        config.pluginmanager.register(_Running(config), "kernelproof-running")
    running = config.pluginmanager.get_plugin("kernelproof-running")
    return [
        CheckItem.from_parent(parent, name=check.name, check=check, running=running)
        for check in plan(kernels, config.stash[OPTIONS])
    ]


def collect_module(module: pytest.Module, report: pytest.CollectReport) -> pytest.CollectReport:
    """Add the checks of the kernels that a test file declares or imports, each kernel once."""
    collected = module.config.stash.setdefault(_COLLECTED, [])
    kernels = [kernel for kernel in kernels_of(module.obj) if kernel not in collected]
    collected += kernels
    try:
        require_distinct_names(collected)
        report.result += _items(module, kernels) if kernels else []
    except UsageError as error:
        return pytest.CollectReport(module.nodeid, "failed", f"kernelproof: {error}", [])
    return report


def declared_items(session: pytest.Session) -> list[pytest.Item]:
    try:
        return _items(session, declared_kernels(session.config.stash[OPTIONS].file))
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
