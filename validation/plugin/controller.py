"""Gathers the results of a pytest run, in the process that the user started."""

from collections.abc import Generator
from typing import Any

import pytest

from kernelproof.errors import UsageError
from kernelproof.validation.options import Options
from kernelproof.validation.plan import validate
from kernelproof.validation.results import Result
from kernelproof.validation.status import Status, status_of
from kernelproof.validation.terminal.summary import plain_console, print_findings, print_overview


class Controller:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        try:
            validate(options)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        self._config = config
        self.options = options
        self.results: list[Result] = []
        self.devices: dict[str, dict[str, Any]] = {}

    def receive(self, report: pytest.TestReport) -> None:
        self.devices |= report.kp_devices
        self.results += map(Result.from_json, report.kp_results)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.results and session.exitstatus == Status.PASSED:
            session.exitstatus = int(status_of(self.results, self.options)[0])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        """Findings stand in for pytest's own section on each failed check."""
        failed = terminalreporter.stats.pop("failed", [])
        others = [report for report in failed if not hasattr(report, "kp_results")]
        terminalreporter.stats |= {"failed": others} if others else {}
        yield
        terminalreporter.stats |= {"failed": failed} if failed else {}
        if self.results:
            terminalreporter.section("kernelproof")
            console = plain_console(force_terminal=terminalreporter.hasmarkup)
            with console.capture() as captured:
                print_findings(console, self.results)
                print_overview(console, self.results)
                console.print(
                    f"{status_of(self.results, self.options)[1]} (seed {self.options.seed})"
                )
            terminalreporter.write(captured.get())
