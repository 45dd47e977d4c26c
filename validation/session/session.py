"""One run, whichever command started it: it takes results in, stores them and sums them up."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from kernelproof.device_impl.runtime.patches import Patches
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.errors import UsageError
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.terminal.summary import print_findings, print_overview
from kernelproof.validation.session.coverage import coverage_lines
from kernelproof.validation.session.environment import fingerprints
from kernelproof.validation.session.plan import Item
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.saving import save_failures
from kernelproof.validation.session.selection import input_files, validate
from kernelproof.validation.session.status import Status
from kernelproof.validation.session.update import Update


class Session:
    """The recorder is made first, since it must claim the run's folder before anything loads."""

    def __init__(self, recorder: Recorder) -> None:
        validate(recorder.options)
        self.recorder, self.options = recorder, recorder.options
        self.folder = Path(recorder.run.info.folder)
        if not self.options.resume:
            recorder.add_sources(fingerprints(map(str, input_files(self.options))))
        self.notices: list[str] = []
        self.problems: list[str] = []
        """Why the run is incomplete."""

    @property
    def results(self) -> list[Result]:
        return self.recorder.run.results

    @property
    def status(self) -> Status:
        return self.recorder.status[0]

    def run(self, items: Iterable[Item], patches: Patches | None = None) -> None:
        """Run a plan in this process. Under pytest its workers run it, and call `add`."""
        with Runner(self.options, self.folder, patches) as runner:
            for item in items:
                self.add(runner.run(item))
        self.finish()

    def add(self, update: Update, machine: str = "") -> None:
        self.notices += update.notices
        # Before the results, so that a killed run never holds a result without its sources.
        self.recorder.add_sources(update.used_files, machine)
        self.recorder.add_devices(update.devices, machine)
        self.recorder.add_coverage(update.coverage, machine)
        for result in update.results:
            self.recorder.add(result, machine)

    def finish(self) -> None:
        if not self.recorder.closed:
            with default_state(self.folder):
                try:
                    self.notices += save_failures(self.results, self.options)
                except UsageError as error:
                    self.problems.append(str(error))
                self.recorder.finish(self.problems)

    def print_summary(self, console: Console) -> None:
        info, results = self.recorder.run.info, self.results
        print_findings(console, results)
        print_overview(console, results)
        for line in coverage_lines(info.coverage):
            console.print(line)
        for notice in dict.fromkeys([*self.notices, *info.unlike_machines]):
            console.print(notice)
        if self.recorder.comparison:
            console.print(self.recorder.comparison, style="bold")
        if self.recorder.page:
            console.print(f"report: {self.recorder.page}")
        status, reason = self.recorder.status
        about = f"{self.options.source_of_cases}, seed {info.seed}, {info.seconds:.1f} s"
        console.print(
            reason + f" ({about})" * (info.command in ("check", "pytest")),
            style="bold green" if status is Status.PASSED else "bold red",
        )
