"""Keeps a run's results as they arrive, so that they outlast whatever ends it."""

import contextlib
import dataclasses
import platform
import secrets
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.errors import UsageError
from kernelproof.validation.report.folder import RunFolder
from kernelproof.validation.report.history import LATEST, require_history, run_folders, runs_in
from kernelproof.validation.report.model import Report, baseline_of
from kernelproof.validation.report.publishing import homes, publish
from kernelproof.validation.report.resuming import folder_to_resume, resumed_options
from kernelproof.validation.report.stored import (
    PAGE,
    Device,
    Entry,
    Run,
    RunInfo,
    read_info,
    read_run,
)
from kernelproof.validation.session.environment import fingerprints, versions
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.status import Status, status_of

# While a run goes on its report is rewritten, for whoever finds it after a `kill -9`.
_LEAST_SECONDS_BETWEEN_REPORTS = 10
_MOST_TIME_ON_REPORTS = 0.02


class StorageError(UsageError):
    """The run cannot be written down, so there is no point in going on."""


class Recorder:
    """Writes to the options' `report` and `history`; with neither it only gathers.

    with Recorder(options, "verify") as recorder:
        recorder.add(result)
    status, reason = recorder.status
    """

    def __init__(self, options: Options, command: str = "check") -> None:
        self._folders: list[RunFolder] = []
        self._clock: float | None = None
        self._next_report = 0.0
        self.comparison = ""
        """Once the run has ended: what has changed since its baseline, if it has one."""
        if options.resume:
            folder = folder_to_resume(options)
            self.options = resumed_options(options, command, read_info(folder))
            with self._writing():
                self._folders.append(RunFolder(folder))
            self.run = read_run(folder)
            self.run.info.resumed += not self.run.info.finished
        else:
            self.options = options.seeded()
            self.run = Run(_new_info(self.options, command), [])
        # Found now, since this run is about to become the newest of its history.
        self._baseline = [run for given in options.baseline for run in run_folders(given)]
        for run in self._baseline:
            read_run(run)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.finish([str(error) or "it was interrupted"] if error else [])

    @property
    def status(self) -> tuple[Status, str]:
        return status_of(self.run.results, self.options, self.run.info.problems)

    @property
    def page(self) -> Path | None:
        return self._homes()[-1] / PAGE if self.run.folder else None

    def start(self) -> None:
        info, options = self.run.info, self.options
        info.finished, info.status, info.reason, info.problems = False, "incomplete", "", []
        with self._writing():
            self._claim_folders()
            if self._baseline:
                options = dataclasses.replace(options, baseline=tuple(map(str, self._baseline)))
            info.options = dataclasses.asdict(dataclasses.replace(options, resume=False))
            if self._folders:
                self.run.folder = self._folders[0].path
                info.versions = versions()
            for folder in self._folders:
                folder.begin(info, self.run.entries)
            self._clock = time.monotonic() - info.seconds
            if options.history and not options.resume:
                _point_at(self._folders[0].path)
            self._publish()

    def add(self, result: Result, machine: str = "") -> None:
        self.run.entries.append(entry := Entry(result, machine))
        if self._folders:
            line = entry.to_line()
            with self._writing():
                for folder in self._folders:
                    folder.append(line)
                if time.monotonic() > self._next_report:
                    self._publish()

    def add_devices(self, devices: Mapping[str, DeviceInfo], machine: str = "") -> None:
        """By target, as `Runner.devices` holds them."""
        known = self.run.info.devices
        opened = [Device(t, d.name, d.version, d.emulated, machine) for t, d in devices.items()]
        if new := [device for device in opened if device not in known]:
            known += new
            self.save_info()

    def save_info(self) -> None:
        with self._writing():
            for folder in self._folders:
                folder.describe(self.run.info)

    def finish(self, problems: Sequence[str] = ()) -> None:
        """Any problem, such as "it was interrupted", leaves the run incomplete."""
        info = self.run.info
        info.problems = list(dict.fromkeys(problems))
        if self._clock is not None:
            info.seconds = round(time.monotonic() - self._clock, 1)
            info.counts = dict(Counter(result.outcome.value for result in self.run.results))
            shares = [result.bound_used for result in self.run.results if result.bound_used]
            info.bound_used = round(statistics.fmean(shares), 4) if shares else None
            try:
                self._conclude()
            except UsageError as error:
                info.problems = list(dict.fromkeys([*info.problems, str(error)]))
                with contextlib.suppress(UsageError):
                    self._conclude()
        for folder in self._folders:
            folder.close()

    def _conclude(self) -> None:
        info = self.run.info
        status, info.reason = self.status
        info.finished = not info.problems
        info.status = status.name.lower() if info.finished else "incomplete"
        self.save_info()
        with self._writing():
            self._publish(baseline_of([self.run]))

    def _homes(self) -> list[Path]:
        return [*homes(self.run), *(folder.path for folder in self._folders[1:])]

    def _publish(self, baseline: Sequence[Run] = ()) -> None:
        if self._folders:
            start = time.monotonic()
            publish(report := Report([self.run], baseline), self._homes())
            self.comparison = report.comparison
            pause = (time.monotonic() - start) / _MOST_TIME_ON_REPORTS
            self._next_report = start + max(pause, _LEAST_SECONDS_BETWEEN_REPORTS)

    def _claim_folders(self) -> None:
        history, report = (
            p and Path(p).resolve() for p in (self.options.history, self.options.report)
        )
        if history and not self._folders:
            require_history(history)
            self._folders.append(RunFolder(history / self.run.info.id))
        if not report or report == history or (self._folders and not history):
            return
        if runs_in(report):
            raise UsageError(f"{report} is a history; add to it with --history")
        self._folders.append(folder := RunFolder(report))
        if aside := folder.make_room(self.run.info):
            self._baseline = [aside if path == report else path for path in self._baseline]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = error.filename or self._folders[0].path
            raise StorageError(f"cannot write to {place}: {error.strerror}") from None


def _new_info(options: Options, command: str) -> RunInfo:
    now = datetime.now(UTC)
    return RunInfo(
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        command=command,
        host=platform.node(),
        started=now.isoformat(timespec="microseconds"),
        seed=options.seed or 0,
        sources=fingerprints(options.file),
    )


def _point_at(folder: Path) -> None:
    """The link is only a convenience, and some file systems have none."""
    with contextlib.suppress(OSError):
        (draft := folder / LATEST).symlink_to(folder.name)
        draft.replace(folder.parent / LATEST)
