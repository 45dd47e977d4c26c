"""Feeds the session from a pytest run, in the process that the user started."""

import dataclasses
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from kernelproof.errors import UsageError
from kernelproof.validation.plugin import CONTROLLER, DONE, OPTIONS, refuse
from kernelproof.validation.plugin.machines import Machines
from kernelproof.validation.report.recorder import INTERRUPTED, StorageError
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.session.plan import check_name
from kernelproof.validation.session.session import Session
from kernelproof.validation.session.status import Status
from kernelproof.validation.session.update import Update


class Controller:
    __name__ = CONTROLLER  # the name under which pytest registers it

    def __init__(self, session: Session) -> None:
        self.session = session
        self.recorder, self.problems = session.recorder, session.problems
        self.refusal = ""
        """The bad input that ended the run."""
        self.tracebacks: list[str] = []
        self._resumed = list(self.recorder.run.entries)
        self._machines = Machines()
        self._pending: dict[str, set[str]] = {}
        self._started = self._ordinary_tests = False

    @property
    def pending(self) -> int:
        return sum(map(len, self._pending.values()))

    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config
        config.stash[OPTIONS] = self.session.options
        config.stash[DONE] = self._done().get("", [])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._machines = Machines(specs, each=self._config.getoption("dist") == "each")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        machine = self._machines.name(spec)
        node.workerinput |= {
            "kp_options": dataclasses.asdict(self.session.options),
            "kp_done": self._done().get(self._machines.lane(machine), []),
            "kp_machine": machine,
            "kp_child": bool(spec.popen),
        }

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not (self.refusal or self._config.getoption("collectonly")):
            self._expect("", [item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        self._expect(self._machines.lane(self._machine_of(node)), ids)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if hasattr(report, "kernelproof"):
            self._refuse(report.kernelproof["refusal"])
        elif report.failed:
            self.problems.append(f"collecting {report.nodeid or 'the checks'} failed")
            self.tracebacks.append(report.longreprtext)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        machine = self._machine_of(getattr(report, "node", None))
        news = getattr(report, "kernelproof", {})
        if "refusal" in news:
            self._refuse(news["refusal"])
        elif "update" in news:
            self._record(news, machine)
        elif "error" in news:
            self.tracebacks.append(report.longreprtext)
            if len(self.tracebacks) == 1:
                self.problems.append(f"a check ended in {news['error']}")
        self._ordinary_tests |= report.when == "call" and report.passed and not news
        if news or report.when == "teardown":
            self._pending.get(self._machines.lane(machine), set()).discard(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and INTERRUPTED not in self.problems:
            self.problems.append(f"the worker {self._machine_of(node) or node.gateway.id} died")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self.problems.append(INTERRUPTED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.INTERNAL_ERROR:
            self.problems.append("pytest met an internal error")
        self.finish()
        quiet = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if self._started and session.exitstatus in quiet:
            status = self.session.status
            # Ordinary tests ran and passed, so pytest's own rule on skips holds.
            if not (status is Status.NOTHING_RAN and self._ordinary_tests):
                session.exitstatus = int(status)

    def finish(self) -> None:
        if self.pending:
            kind = "checks" if self.recorder.run.info.command == "check" else "checks and tests"
            self.problems.append(f"{self.pending:,} {kind} have no result")
        self.session.finish()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        """Findings stand in for pytest's own section on each failed check."""
        failed = terminalreporter.stats.pop("failed", [])
        others = [report for report in failed if "update" not in getattr(report, "kernelproof", {})]
        terminalreporter.stats |= {"failed": others} if others else {}
        yield
        terminalreporter.stats |= {"failed": failed} if failed else {}
        if self._started and not self.refusal and (self.recorder.run.entries or self.recorder.page):
            terminalreporter.section("kernelproof")
            console = plain_console(force_terminal=terminalreporter.hasmarkup)
            with console.capture() as captured:
                self.session.print_summary(console)
            terminalreporter.write(captured.get())

    def _machine_of(self, node: Any) -> str:
        return self._machines.name(node.gateway.spec) if node else ""

    def _done(self) -> dict[str, list[str]]:
        """By lane, the names of the checks that a resumed run has behind it."""
        done = defaultdict(list)
        for result, machine in self._resumed:
            name = check_name(result.kernel, result.backend, result.case)
            done[self._machines.lane(machine)].append(name)
        for entry in self.recorder.run.info.coverage:
            done[self._machines.lane(entry.machine)].append(entry.name)
        return done

    def _expect(self, lane: str, ids: Sequence[str]) -> None:
        """The run starts once every lane has told what it will do."""
        self._pending.setdefault(lane, set(ids))
        if not self._started and len(self._pending) >= len(self._machines.each_on):
            try:
                self._start()
            except UsageError as error:
                self._refuse(error)

    def _start(self) -> None:
        self.recorder.expect(self.pending, self._machines.each_on)
        self._started = True

    def _record(self, news: dict[str, Any], machine: str) -> None:
        if not self._started:
            self._start()
        try:
            if "versions" in news:
                self.recorder.run.info.remote_versions[machine] = news["versions"]
            self.session.add(Update.from_text(news["update"]), machine)
        except StorageError as error:
            self.problems.append(str(error))
            pytest.exit(f"kernelproof: {error}", returncode=Status.FAILED)

    def _refuse(self, reason: object) -> None:
        self.refusal = str(reason)
        self.problems.append(self.refusal)
        refuse(reason)
