"""A whole benchmark: which kernel meets which row on which hardware, and how the run ends."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.processes import host_name
from kernelproof.errors import Unavailable, UsageError, unknown
from kernelproof.outcomes import Outcome
from kernelproof.validation.bench import display
from kernelproof.validation.bench.arena import Arena, Crew
from kernelproof.validation.bench.growing import large_case
from kernelproof.validation.bench.results import Absence, Timing
from kernelproof.validation.bench.rows import Row, bytes_moved, standard_rows
from kernelproof.validation.bench.settings import Settings
from kernelproof.validation.bench.targets import Mean, means
from kernelproof.validation.report.documents import BENCH_FORMAT, save_figures
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.report.wording import counted
from kernelproof.validation.session.catalogue import named_cases
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.selection import (
    of_selected_ops,
    selected_kernels,
    targets_of,
)
from kernelproof.validation.session.status import Status

_BACKGROUND_THREADS = 8  # enough for all peers and copies to get ready at once


def run_bench(options: Options, settings: Settings, json: Path | None) -> Status:
    session = _Session(selected_kernels(options), options, settings, json)
    status, reason = session.run()
    plain_console().print(reason, style="bold red" if status else "bold green")
    return status


def _given_rows(options: Options, settings: Settings) -> list[Row]:
    cases = [Case.parse(case) for case in settings.cases]
    for case in cases:
        if bytes_moved(case) > options.max_case_bytes:
            raise UsageError(
                f"'{case.id}' has {bytes_moved(case):,} bytes; "
                f"--max-case-bytes allows {options.max_case_bytes:,}"
            )
    from_files = named_cases(options)
    for notice in from_files.notices:
        plain_console().print(notice)
    cases = of_selected_ops([*cases, *from_files.cases], options)
    return [Row(case.name or case.id, case) for case in dict.fromkeys(cases)]


class _Session:
    def __init__(
        self, kernels: Sequence[Kernel], options: Options, settings: Settings, json: Path | None
    ) -> None:
        self._options, self._settings, self._json = options, settings, json
        self._built_in = all(map(is_built_in, kernels))
        self._given = _given_rows(options, settings)
        self._replaced = bool(settings.cases or options.dataset)
        self._patterns = listed(settings.rows)
        self._entrants = [(k, target) for k in kernels for target in targets_of(k, options)]
        self._devices: dict[str, DeviceInfo] = {}
        self._cache_bytes: dict[str, int] = {}
        self._timings: list[Timing] = []
        self._absences: list[Absence] = []
        rows = self._given if self._replaced else standard_rows(0)
        names = [row.name for row in rows] + [k.name for k in kernels if not is_built_in(k)]
        for pattern in self._patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise UsageError(unknown("row", pattern, names))

    def run(self) -> tuple[Status, str]:
        self._save(finished=False)
        crew = Crew(self._settings.threads)
        with ExitStack() as cleanup:
            background = cleanup.enter_context(ThreadPoolExecutor(_BACKGROUND_THREADS))
            cleanup.callback(crew.stop)
            for devices in self._by_hardware(crew):
                self._run_on(Arena(devices, crew, background, self._settings))
        display.print_means(self._means())
        self._save(finished=True)
        return self._status()

    def _by_hardware(self, crew: Crew) -> list[dict[str, DeviceInfo]]:
        groups: dict[str, dict[str, DeviceInfo]] = defaultdict(dict)
        for target in dict.fromkeys(target for _, target in self._entrants):
            try:
                info = self._devices[target] = crew.worker(target).info
            except Unavailable as reason:
                self._absent(Absence("", target, "", Outcome.UNAVAILABLE, str(reason)))
                continue
            if info.emulated:
                message = "the speed of an emulator says nothing about the device"
                self._absent(Absence("", target, "", Outcome.UNSUPPORTED, message))
            else:
                groups[info.name if info.is_gpu else ""][target] = info
        return list(groups.values())

    def _run_on(self, arena: Arena) -> None:
        self._cache_bytes |= dict.fromkeys(arena.devices, arena.cache_bytes)
        offered = self._schedule(arena)
        schedule = {row: entrants for row, entrants in offered.items() if entrants}
        for row in offered:
            if row not in schedule and not row.standard:
                targets = ", ".join(arena.devices)
                reason = "no kernel takes it" if row.case.outputs[0].size else "it is empty"
                self._absent(Absence(row.name, targets, "", Outcome.UNSUPPORTED, reason))
        if not schedule:
            return
        host = f"{host_name()}, {counted(self._settings.threads, 'thread')}"
        table = display.RowTable(
            f"{arena.gpu or host}, {arena.cache_bytes / 2**20:g} MiB of last-level cache",
            [row.name for row in schedule],
            [self._label(k.name, target) for pairs in schedule.values() for k, target in pairs],
            [peer.name for peer in arena.peers],
        )
        for row, entrants in schedule.items():
            for outcome in arena.measure(row, entrants):
                if isinstance(outcome, Timing):
                    self._timings.append(outcome)
                    table.add(outcome, self._label(outcome.kernel, outcome.backend))
                else:
                    self._absent(outcome)
            self._save(finished=False)
        table.close()

    def _schedule(self, arena: Arena) -> dict[Row, list[tuple[Kernel, str]]]:
        offered = self._given if self._replaced else standard_rows(arena.row_bytes)
        schedule: dict[Row, list[tuple[Kernel, str]]] = {row: [] for row in offered}
        for kernel, target in self._entrants:
            if target not in arena.devices:
                continue
            taken = (row for row in offered if not kernel.constraints.objection(row.case))
            rows = [row for row in taken if row.case.outputs[0].size]
            if not (rows or is_built_in(kernel)):
                rows = self._row_of_its_own(kernel, target, arena)
            for row in rows:
                schedule.setdefault(row, []).append((kernel, target))
        return {row: entrants for row, entrants in schedule.items() if self._is_wanted(row)}

    def _is_wanted(self, row: Row) -> bool:
        return any(fnmatchcase(row.name, pattern) for pattern in self._patterns or ["*"])

    def _row_of_its_own(self, kernel: Kernel, target: str, arena: Arena) -> list[Row]:
        case = None if self._replaced else large_case(kernel.constraints, arena.row_bytes)
        if case is None:
            self._absent(Absence("", target, kernel.name, Outcome.UNSUPPORTED, "takes no case"))
            return []
        plain_console().print(f"{kernel.name} takes no standard row; its own is '{case.id}'")
        return [Row(kernel.name, case)]

    def _label(self, kernel: str, target: str) -> str:
        return target if self._built_in else f"{kernel} on {target}"

    def _absent(self, absence: Absence) -> None:
        self._absences.append(absence)
        display.print_absence(absence)

    def _means(self) -> list[Mean]:
        return means(self._timings, self._devices, self._built_in)

    def _status(self) -> tuple[Status, str]:
        if failed := sum(absence.outcome.failed for absence in self._absences):
            return Status.FAILED, f"{failed} of {failed + len(self._timings)} checks failed"
        wanted = {target for _, target in self._entrants}
        for asked in map(as_target, listed(self._options.backend)):
            targets = {target for target in wanted if asked in (target, backend_of(target))}
            if targets and not targets & self._devices.keys():
                return Status.FAILED, f"{asked} was asked for and is unavailable"
        if not self._timings:
            return Status.NOTHING_RAN, "nothing was timed"
        return Status.PASSED, f"{counted(len(self._timings), 'result')} checked and timed"

    def _save(self, finished: bool) -> None:
        devices = {
            target: {"name": self._devices[target].name, "version": self._devices[target].version}
            | {"cache_bytes": cache_bytes}
            for target, cache_bytes in self._cache_bytes.items()
        }
        contents = {
            "finished": finished,
            "threads": self._settings.threads,
            "devices": devices,
            "rows": [timing.to_json() for timing in self._timings],
            "not_timed": [attrs.asdict(absence) for absence in self._absences],
            "means": [attrs.asdict(mean) for mean in self._means()],
        }
        save_figures(self._json, BENCH_FORMAT, contents)
