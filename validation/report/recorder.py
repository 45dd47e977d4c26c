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
from typing import TYPE_CHECKING, Self

import attrs

from kernelproof.device_impl.runtime.used_files import ABSENT
from kernelproof.errors import UsageError
from kernelproof.validation.report.folder import RunFolder, mark_unfinished
from kernelproof.validation.report.history import LATEST, require_history, run_folders, runs_in
from kernelproof.validation.report.resuming import (
    drop_partial_explorations,
    folder_to_resume,
    resumed_options,
)
from kernelproof.validation.report.stored import (
    PAGE,
    Device,
    Run,
    RunInfo,
    StoredResult,
    read_info,
    read_run,
)
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.environment import (
    fingerprints,
    identified,
    short_name,
    versions,
)
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.status import Status, status_of

if TYPE_CHECKING:
    from kernelproof.device_impl.runtime.driver import DeviceInfo

# While a run goes on its report is rewritten, for whoever finds it after a `kill -9`.
_LEAST_SECONDS_BETWEEN_REPORTS = 10
_MOST_TIME_ON_REPORTS = 0.02


INTERRUPTED = "it was interrupted"


class StorageError(UsageError):
    """The run cannot be written down, so there is no point in going on."""


class Recorder:
    """Writes to the options' `report` and `history`; with neither it only gathers.

    It is light to import, so that a run can claim its folder in its first moments.
    """

    def __init__(self, options: Options, command: str = "check") -> None:
        self._folders: list[RunFolder] = []
        self._started = False
        self._next_report = 0.0
        self.page: Path | None = None
        self.comparison = ""
        """Once the run has ended: what has changed since its baseline, if it has one."""
        if options.resume:
            folder = folder_to_resume(options)
            self.options = resumed_options(options, command, read_info(folder))
            with self._writing():
                self._folders.append(RunFolder(folder))
            self.run = read_run(folder)
            drop_partial_explorations(self.run)
            self.run.info.resumed += not self.run.info.finished
        else:
            self.options = options.seeded()
            self.run = Run(_new_info(self.options, command), [])
        self.run.info.folder = str(Path.cwd())
        self.closed = False
        self._baseline: list[Path] = []
        self._created = time.monotonic() - self.run.info.seconds

    def __enter__(self) -> Self:
        """A resumed run stays as it is until its plan is known to be the same."""
        if not self.options.resume:
            try:
                self.start()
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.finish([str(error) or INTERRUPTED] if error else [])

    @property
    def status(self) -> tuple[Status, str]:
        return status_of(self.run.results, self.options, self.run.info.problems)

    def start(self) -> None:
        """Claim the folders. From here on, whatever ends the run leaves a red report."""
        info, options = self.run.info, self.options
        info.finished, info.status, info.reason, info.problems = False, "incomplete", "", []
        info.options = dataclasses.asdict(dataclasses.replace(options, resume=False))
        try:
            # Found first, since this run is about to become the newest of its history.
            self._baseline = [run for given in options.baseline for run in run_folders(given)]
        finally:
            self._claim()
        for run in self._baseline:
            read_run(run)
        info.options["baseline"] = tuple(map(str, self._baseline))
        if self._folders:
            info.versions |= versions()
        self.save_info()
        with self._writing():
            self._publish()

    def _claim(self) -> None:
        with self._writing():
            self._claim_folders()
            for folder in self._folders:
                folder.begin(self.run.info, self.run.entries)
            self.run.folder = self._folders[0].path if self._folders else None
            self._started = True
            if self.run.folder and self.options.history and not self.options.resume:
                _point_at(self.run.folder)
                mark_unfinished(self.run.folder.parent)

    def expect(self, items: int, each_on: Sequence[str] = ()) -> None:
        """Take note of what is still to run. A resumed run must be left with just the rest."""
        info = self.run.info
        planned = len(self.run.entries) - info.unplanned + items
        if self.options.resume and info.planned is not None:
            if info.each_on != list(each_on):
                machines = ", ".join(info.each_on)
                how = f"with --dist each on {machines}" if machines else "without --dist each"
                raise UsageError(f"cannot resume {info.id}: it ran {how}")
            if info.planned != planned:
                raise UsageError(f"cannot resume {info.id}: it was to run other checks than these")
        info.each_on, info.planned = list(each_on), planned
        if self._started:
            self.save_info()
        else:
            self.start()

    def add_sources(self, used: Mapping[str, str], machine: str = "") -> None:
        """The files and installed packages that kernels have used, as a worker notes them."""
        info = self.run.info
        if not (used and self._folders):
            return
        sources, packages = identified(used, Path(info.folder), info.versions)
        if machine:
            info.remote_versions.setdefault(machine, {}).update(sources)
            sources, packages = fingerprints(sources.keys() - info.sources.keys()), {}
        info.versions |= packages
        absent = [short_name(n, Path(info.folder)) for n, state in used.items() if state == ABSENT]
        info.absent = info.absent if machine else sorted({*info.absent, *absent})
        for name, digest in sources.items():
            # Results of two versions of a file can be joined with those of no other run.
            same = info.sources.get(name, digest) == digest
            info.sources[name] = digest if same else f"changed in {info.id}"
        self.save_info()

    def add(self, result: Result, machine: str = "") -> None:
        self.run.entries.append(entry := StoredResult(result, machine))
        if self._folders:
            line = entry.to_line()
            with self._writing():
                for folder in self._folders:
                    folder.append(line)
                if time.monotonic() > self._next_report:
                    self._publish()

    def add_devices(self, devices: Mapping[str, "DeviceInfo"], machine: str = "") -> None:
        """By target."""
        known = self.run.info.devices
        opened = [
            Device(t, d.name, d.version, d.emulated, machine, d.is_gpu) for t, d in devices.items()
        ]
        if new := [device for device in opened if device not in known]:
            known += new
            self.save_info()

    def add_coverage(self, entries: Sequence[Coverage], machine: str = "") -> None:
        """Before the results of their cases, so that a resumed run can tell whose those are."""
        if entries:
            self.run.info.coverage += [attrs.evolve(entry, machine=machine) for entry in entries]
            self.save_info()

    def save_info(self) -> None:
        with self._writing():
            for folder in self._folders:
                folder.describe(self.run.info)

    def finish(self, problems: Sequence[str] = ()) -> None:
        """Any problem, such as "it was interrupted", leaves the run incomplete."""
        info = self.run.info
        if self.closed:
            return
        self.closed = True
        info.problems = list(dict.fromkeys(problems))
        info.seconds = round(time.monotonic() - self._created, 1)
        if self._started:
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
            self._publish(compared=True)

    def _publish(self, compared: bool = False) -> None:
        if self._folders:
            from kernelproof.validation.report.model import Report, baseline_of
            from kernelproof.validation.report.publishing import homes, publish

            start = time.monotonic()
            places = [*homes(self.run), *(folder.path for folder in self._folders[1:])]
            publish(
                report := Report([self.run], baseline_of([self.run]) if compared else ()), places
            )
            self.page = places[-1] / PAGE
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
        sources=fingerprints(short_name(file, Path.cwd()) for file in options.file),
    )


def _point_at(folder: Path) -> None:
    """The link is only a convenience, and some file systems have none."""
    with contextlib.suppress(OSError):
        (draft := folder / LATEST).symlink_to(folder.name)
        draft.replace(folder.parent / LATEST)
