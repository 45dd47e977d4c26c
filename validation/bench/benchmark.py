"""A whole benchmark: which kernel meets which row on which hardware, and how the run ends."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.lengths import names_of
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.processes import host_name
from kernelproof.errors import Unavailable, UsageError, unknown
from kernelproof.outcomes import Outcome
from kernelproof.validation.bench import display
from kernelproof.validation.bench.growing import large_case
from kernelproof.validation.bench.hardware import Hardware, Workers
from kernelproof.validation.bench.peers.holding import instruction_limit
from kernelproof.validation.bench.results import Timing, Untimed
from kernelproof.validation.bench.rows import Row, bytes_moved, standard_rows
from kernelproof.validation.bench.settings import Settings
from kernelproof.validation.bench.targets import Mean, means
from kernelproof.validation.report.documents import BENCH_FORMAT, save_figures
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.report.wording import counted
from kernelproof.validation.session.catalogue import named_cases
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.selection import of_selected_ops, selected_kernels, targets_of
from kernelproof.validation.session.status import Status

_BACKGROUND_THREADS = 8  # enough for all peers and copies to get ready at once
_Group: TypeAlias = tuple[str, str | None]
"""Targets that share their peers: a GPU's name or else "", and the peers' instruction limit."""


def run_bench(options: Options, settings: Settings, json: Path | None) -> Status:
    status, reason = _Benchmark(options, settings, json).run()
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


class _Benchmark:
    def __init__(self, options: Options, settings: Settings, json: Path | None) -> None:
        kernels = selected_kernels(options)
        self._options, self._settings, self._json = options, settings, json
        self._built_in = all(map(is_built_in, kernels))
        self._given = _given_rows(options, settings)
        self._replaced = bool(settings.cases or options.dataset)
        self._patterns = listed(settings.rows)
        self._kernels = [(k, target) for k in kernels for target in targets_of(k, options)]
        self._devices: dict[str, DeviceInfo] = {}
        self._cache_bytes: dict[str, int] = {}
        self._timings: list[Timing] = []
        self._untimed: list[Untimed] = []
        rows = self._given if self._replaced else standard_rows(0)
        names = [row.name for row in rows] + [k.name for k in kernels if not is_built_in(k)]
        for pattern in self._patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise UsageError(unknown("row", pattern, names))

    def run(self) -> tuple[Status, str]:
        self._save(finished=False)
        workers = Workers(self._settings.threads)
        with ExitStack() as cleanup:
            background = cleanup.enter_context(ThreadPoolExecutor(_BACKGROUND_THREADS))
            cleanup.callback(workers.stop)
            for (_, limit), devices in self._by_hardware(workers).items():
                self._run_on(Hardware(devices, workers, background, self._settings, limit))
        display.print_means(self._means())
        self._save(finished=True)
        return self._status()

    def _by_hardware(self, workers: Workers) -> dict[_Group, dict[str, DeviceInfo]]:
        groups: dict[_Group, dict[str, DeviceInfo]] = defaultdict(dict)
        for target in dict.fromkeys(target for _, target in self._kernels):
            try:
                info = self._devices[target] = workers.get(target).info
            except Unavailable as reason:
                self._not_timed(Untimed("", target, "", Outcome.UNAVAILABLE, str(reason)))
                continue
            if info.emulated:
                message = "the speed of an emulator says nothing about the device"
                self._not_timed(Untimed("", target, "", Outcome.UNSUPPORTED, message))
            else:
                limit = instruction_limit(target) if self._settings.peers else None
                groups[info.name if info.is_gpu else "", limit][target] = info
        return groups

    def _run_on(self, hardware: Hardware) -> None:
        self._cache_bytes |= dict.fromkeys(hardware.devices, hardware.cache_bytes)
        offered = self._schedule(hardware)
        schedule = {row: kernels for row, kernels in offered.items() if kernels}
        for row in offered:
            if row not in schedule and not row.standard:
                targets = ", ".join(hardware.devices)
                reason = "no kernel takes it" if row.case.outputs[0].size else "it is empty"
                self._not_timed(Untimed(row.name, targets, "", Outcome.UNSUPPORTED, reason))
        if not schedule:
            return
        host = f"{host_name()}, {counted(self._settings.threads, 'thread')}"
        title = f"{hardware.gpu or host}, {hardware.cache_bytes / 2**20:g} MiB of last-level cache"
        limit = hardware.instruction_limit
        table = display.RowTable(
            f"{title}, peers held to {limit}" if limit else title,
            [row.name for row in schedule],
            [self._label(k.name, target) for pairs in schedule.values() for k, target in pairs],
            [peer.name for peer in hardware.peers],
        )
        for row, kernels in schedule.items():
            for outcome in hardware.measure(row, kernels):
                if isinstance(outcome, Timing):
                    self._timings.append(outcome)
                    table.add(outcome, self._label(outcome.kernel, outcome.backend))
                else:
                    self._not_timed(outcome)
            self._save(finished=False)
        table.close()

    def _schedule(self, hardware: Hardware) -> dict[Row, list[tuple[Kernel, str]]]:
        offered = self._given if self._replaced else standard_rows(hardware.row_bytes)
        schedule: dict[Row, list[tuple[Kernel, str]]] = {row: [] for row in offered}
        for kernel, target in self._kernels:
            if target not in hardware.devices:
                continue
            taken = (row for row in offered if not kernel.constraints.refusal(row.case))
            rows = [row for row in taken if row.case.outputs[0].size]
            if not (rows or is_built_in(kernel)):
                rows = self._row_of_its_own(kernel, target, hardware)
            for row in rows:
                schedule.setdefault(row, []).append((kernel, target))
        return {row: kernels for row, kernels in schedule.items() if self._is_wanted(row)}

    def _is_wanted(self, row: Row) -> bool:
        return any(fnmatchcase(row.name, pattern) for pattern in self._patterns or ["*"])

    def _row_of_its_own(self, kernel: Kernel, target: str, hardware: Hardware) -> list[Row]:
        case = None if self._replaced else large_case(kernel.constraints, hardware.row_bytes)
        if case is None:
            self._not_timed(Untimed("", target, kernel.name, Outcome.UNSUPPORTED, "takes no case"))
            return []
        plain_console().print(f"{kernel.name} takes no standard row; its own is '{case.id}'")
        return [Row(kernel.name, case)]

    def _label(self, kernel: str, target: str) -> str:
        return target if self._built_in else f"{kernel} on {target}"

    def _not_timed(self, untimed: Untimed) -> None:
        self._untimed.append(untimed)
        display.print_untimed(untimed)

    def _means(self) -> list[Mean]:
        return means(self._timings, self._devices, self._built_in)

    def _status(self) -> tuple[Status, str]:
        if failed := sum(untimed.outcome.failed for untimed in self._untimed):
            return Status.FAILED, f"{failed} of {failed + len(self._timings)} checks failed"
        wanted = {target for _, target in self._kernels}
        for asked in map(as_target, listed(self._options.backend)):
            targets = {target for target in wanted if asked in names_of(target)}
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
            "not_timed": [attrs.asdict(untimed) for untimed in self._untimed],
            "means": [attrs.asdict(mean) for mean in self._means()],
        }
        save_figures(self._json, BENCH_FORMAT, contents)
