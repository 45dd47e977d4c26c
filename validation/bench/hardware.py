"""One piece of hardware, with the workers, copy kernels and peers that are timed on it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.loading import kernels_of
from kernelproof.device_impl.runtime.protocol import Reply
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome
from kernelproof.validation.bench.peers import Peer, ReadyPeer, holding, peers_on
from kernelproof.validation.bench.race import Contender, race
from kernelproof.validation.bench.results import Timing, Untimed
from kernelproof.validation.bench.rows import (
    Row,
    bytes_moved,
    is_bound_by_memory,
    operations,
    sized,
)
from kernelproof.validation.bench.settings import Settings
from kernelproof.validation.bench.workload import Workload
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.replay import replay_line

CACHE_MULTIPLE = 4
_ASSUMED_CACHE = 128 << 20  # few devices have more
_CUDA = "torch:cuda"
_SAME_FOR_ALL = {
    # Freed memory stays with the process, so a library that allocates its output faults no pages.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "NUMPY_MADVISE_HUGEPAGE": "0",  # everyone has the system's default page size
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Workers:
    """The workers of a run. Each contender has a process of its own, which can be frozen."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._workers: dict[tuple[str, object], Worker] = {}

    def get(self, target: str, role: object = 0, variables: Mapping[str, str] = {}) -> Worker:
        if (target, role) not in self._workers:
            settings = {**_SAME_FOR_ALL, **variables, "OMP_NUM_THREADS": str(self._threads)}
            self._workers[target, role] = Worker(target, self._threads, settings)
        return self._workers[target, role]

    def pause(self) -> None:
        for worker in self._workers.values():
            worker.pause()

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.stop()


@attrs.frozen(slots=False)
class Hardware:
    """The host's cores and memory, or one GPU."""

    devices: dict[str, DeviceInfo]
    """By target."""
    workers: Workers
    background: Executor
    settings: Settings
    instruction_limit: str | None
    """The instruction set to which the peers are held. The copy is not, as it measures memory."""

    @cached_property
    def gpu(self) -> str | None:
        return next((info.name for info in self.devices.values() if info.is_gpu), None)

    @cached_property
    def torch_target(self) -> str | None:
        """How torch reaches this hardware, if it does. OpenGL adds a suffix to a GPU's name."""
        if not self.gpu:
            return "torch:cpu"
        with suppress(Unavailable):
            if self.gpu.startswith(self.workers.get(_CUDA, _copy_kernels(_CUDA)[0]).info.name):
                return _CUDA
        return None

    @cached_property
    def cache_bytes(self) -> int:
        """The last-level cache. NVIDIA's OpenCL reports the first level, so CUDA is asked."""
        if not self.gpu:
            return _host_cache() or _ASSUMED_CACHE
        if not self.torch_target:
            return _ASSUMED_CACHE
        worker = self.workers.get(_CUDA, _copy_kernels(_CUDA)[0])
        return worker.call(_cuda_cache, self.settings.timeout).value or _ASSUMED_CACHE

    @property
    def row_bytes(self) -> int:
        megabytes = self.settings.megabytes
        return int(megabytes * 1e6) if megabytes else CACHE_MULTIPLE * self.cache_bytes

    @cached_property
    def peers(self) -> list[Peer]:
        return peers_on(self.torch_target) if self.settings.peers else []

    @cached_property
    def _copies(self) -> list[Contender]:
        """The copy kernels that measure the bandwidth. They stay loaded for the whole run."""
        targets = [*(self.devices if self.gpu else ["simd"]), self.torch_target]
        workload = Workload(_copy_case(self.row_bytes), self.settings.seed)

        def ready(kernel: Kernel, worker: Worker) -> Contender:
            try:
                verdict = workload.check(kernel, worker, self.settings.timeout)
            except Unavailable as reason:
                verdict = Verdict(Outcome.UNAVAILABLE, str(reason))
            passed = verdict.outcome is Outcome.PASSED
            failure = None if passed else Reply(verdict.outcome, verdict.message)
            return Contender(kernel.name, worker, failure=failure)

        pending = [
            self.background.submit(ready, kernel, self.workers.get(target, kernel))
            for target in dict.fromkeys(filter(None, targets))
            for kernel in _copy_kernels(target)
        ]
        return [future.result() for future in pending]

    def _worker_of(self, peer: Peer) -> Worker:
        limit = self.instruction_limit
        return self.workers.get(peer.target, (peer.name, limit), holding.variables(limit))

    def measure(self, row: Row, kernels: Sequence[tuple[Kernel, str]]) -> list[Timing | Untimed]:
        """Check these kernels on their targets, and time the right ones beside copies and peers."""
        settings = self.settings
        workload = Workload(row.case, settings.seed)
        preparing: dict[str, Future[ReadyPeer]] = {
            peer.name: self.background.submit(
                peer.enter, self._worker_of(peer), workload.exercise, settings
            )
            for peer in self.peers
        }
        outcomes: list[Timing | Untimed] = []
        checked: list[tuple[Kernel, Contender]] = []
        slots: Counter[str] = Counter()
        for kernel, target in kernels:
            worker = self.workers.get(target, slots[target])
            verdict = workload.check(kernel, worker, settings.timeout)
            if verdict.outcome is Outcome.PASSED:
                checked.append((kernel, Contender(verdict.variant, worker)))
                slots[target] += 1
            else:
                outcomes.append(
                    self._not_timed(row, kernel, target, verdict.outcome, verdict.message)
                )
        copiers = self._copies if checked and is_bound_by_memory(row.case) else []
        entries = {name: future.result() for name, future in preparing.items()}
        return [*outcomes, *self._timed(row, checked, copiers, entries)] if checked else outcomes

    def _timed(
        self,
        row: Row,
        checked: Sequence[tuple[Kernel, Contender]],
        copiers: Sequence[Contender],
        entries: dict[str, ReadyPeer],
    ) -> list[Timing | Untimed]:
        timeout = self.settings.timeout
        left_out = [c.worker.call(Stopwatch.left_out, timeout).value for _, c in checked]
        self.workers.pause()
        teams = [copiers, *(e.contenders for e in entries.values()), *([c] for _, c in checked)]
        copy, *winners = race(teams, self.settings.rounds, timeout)
        best = {name: winner for name, winner in zip(entries, winners, strict=False) if winner}
        copied = bytes_moved(_copy_case(self.row_bytes))
        limit = self.instruction_limit if best else None
        described = partial(
            Timing,
            name=row.name,
            standard=row.standard,
            case=row.case.id,
            bytes=bytes_moved(row.case),
            operations=operations(row.case),
            fits_cache=bytes_moved(row.case) < CACHE_MULTIPLE * self.cache_bytes,
            copy=copy.title if copy else None,
            copy_bandwidth=copied / copy.seconds if copy else None,
            missing_copies={c.title: c.why_failed for c in copiers if c.failure},
            peers={name: winner.seconds for name, winner in best.items()},
            formulations={name: winner.title for name, winner in best.items()},
            missing_peers={n: entry.why_failed for n, entry in entries.items() if n not in best},
            peers_held_to=limit,
            unheld_peers=holding.exceptions(limit, best, operations(row.case) is not None),
        )
        outcomes: list[Timing | Untimed] = []
        for (kernel, contender), on_host in zip(checked, left_out, strict=True):
            target = contender.worker.target
            if failure := contender.failure:
                message = f"when run again: {failure.message}"
                outcomes.append(self._not_timed(row, kernel, target, failure.outcome, message))
                continue
            timing = described(
                backend=target,
                kernel=kernel.name,
                device=self.devices[target].name,
                variant=contender.title,
                seconds=contender.seconds,
                fastest_seconds=contender.fastest,
                spread=contender.spread,
                disturbed=any(c.disturbed for c in (contender, copy, *best.values()) if c),
                untimed_host_work=on_host,
            )
            outcomes.append(timing)
        return outcomes

    def _not_timed(
        self, row: Row, kernel: Kernel, target: str, outcome: Outcome, message: str
    ) -> Untimed:
        replay = replay_line(kernel, target, row.case, self.settings.seed) if outcome.failed else ""
        return Untimed(row.name, target, kernel.name, outcome, message, replay)


def _copy_kernels(target: str) -> list[Kernel]:
    """A backend's copy kernels, which are checked and timed like any others."""
    module = part_of(target, "benchmark")
    return kernels_of(module) if module else []


def _copy_case(least_bytes: int) -> Case:
    return sized(f"concatenate shape={{N}}x{1 << 16} dtype=U8", least_bytes)


def _host_cache() -> int:
    """The sum over the last-level caches of the cores that this process may use."""
    sizes: dict[tuple[int, str], int] = {}
    for core in os.sched_getaffinity(0):
        for file in Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*/size"):
            level, sharers = (file.with_name(n).read_text() for n in ("level", "shared_cpu_list"))
            sizes[int(level), sharers] = int(file.read_text().strip().removesuffix("K")) << 10
    return sum(size for (level, _), size in sizes.items() if level == max(sizes)[0])


def _cuda_cache(_stopwatch: Stopwatch) -> int:
    import torch

    return int(torch.cuda.get_device_properties(0).L2_cache_size)
