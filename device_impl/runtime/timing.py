"""Times work that a worker holds ready: a kernel that has just run, or any other calls."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.driver import BoundLaunch, Driver
from kernelproof.device_impl.runtime.fences import Allocation

_SAMPLE_SECONDS = 1e-3  # short calls are timed in runs this long, so that the clock's cost fades
_MOST_REPEATS = 16
_TURN_SECONDS = 0.015
_SAMPLES_PER_TURN = 4
_NEEDS_NO_WARM_UP = 0.05  # waking threads and filling caches is lost in a call this long
_WARM_UP_SECONDS = 0.01  # the scheduler needs a tick or two to spread threads that have just woken
_TOLERABLE_WAIT = 0.2  # of a sample's length; waking a thread takes a little even on an idle core


class Sample(NamedTuple):
    seconds: float
    """For one call."""
    disturbed: bool
    """Whether threads had to wait for a core meanwhile."""


class _WatchedDriver:
    """Stands in for a driver, and notes the tensors that an adapter reads or writes on the host."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.touched: dict[str, None] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    def download(self, allocation: Allocation) -> None:
        self.touched[allocation.name] = None
        self._driver.download(allocation)


class RepeatableDevice(Device):
    """Notes an adapter's work on the host, and gives it the same workspaces when it runs again."""

    def __init__(self, driver: Driver, *args: Any) -> None:
        self._watched = _WatchedDriver(driver)
        super().__init__(cast(Driver, self._watched), *args)
        self._workspaces: list[tuple[str, DeviceTensor]] = []
        self._asked = 0

    @property
    def touched_by_host(self) -> list[str]:
        """The names of the tensors that the adapter has read or written."""
        return list(self._watched.touched)

    def call_again(self, adapter: Callable[[], object]) -> None:
        self._asked = 0
        adapter()

    def tensor(self, array: Any, dtype: str | None = None) -> DeviceTensor:
        return self._workspace("tensor", partial(super().tensor, array, dtype))

    def scratch(self, shape: int | Sequence[int], dtype: str) -> DeviceTensor:
        return self._workspace(f"{shape} {dtype}", partial(super().scratch, shape, dtype))

    def _workspace(self, kind: str, make: Callable[[], DeviceTensor]) -> DeviceTensor:
        index = self._asked
        self._asked += 1
        if index >= len(self._workspaces) or self._workspaces[index][0] != kind:
            self._workspaces[index:] = [(kind, make())]
        return self._workspaces[index][1]


class Stopwatch:
    """The jobs that one worker can time. They last until `clear` or the worker's next run."""

    KERNEL = "kernel"

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._jobs: dict[str, Callable[[int], float]] = {}
        self._held = ExitStack()
        self._left_out: list[str] = []

    def add(self, job: str, calls: Sequence[BoundLaunch], on_host: bool = False) -> None:
        """Calls are timed by the device's own clock, unless they do work `on_host`."""
        elapsed = partial(Driver.elapsed, self.driver) if on_host else self.driver.elapsed
        self._jobs[job] = lambda repeats: elapsed(list(calls) * repeats) / repeats

    def hold(
        self, device: RepeatableDevice, adapter: Callable[[], object], memory: ExitStack
    ) -> None:
        """Make a job of a kernel's launches or, if it has none, of its whole adapter."""
        self._held = memory
        if device.launches:
            self._left_out = device.touched_by_host
            self.add(self.KERNEL, device.launches)
        else:
            again = partial(device.call_again, adapter)
            self.add(self.KERNEL, [again], on_host=bool(device.touched_by_host))

    def left_out(self) -> list[str]:
        """The tensors that the held kernel's adapter worked on outside the timed launches."""
        return self._left_out

    def turn(self, job: str) -> list[Sample]:
        """Warm a job up and take a few samples."""
        warm = time.perf_counter() + _WARM_UP_SECONDS
        last = self._sample(job, 1)
        if last.seconds > _NEEDS_NO_WARM_UP:
            return [last]
        while time.perf_counter() < warm:
            last = self._sample(job, 1)
        repeats = math.ceil(_SAMPLE_SECONDS / max(last.seconds, _SAMPLE_SECONDS / _MOST_REPEATS))
        end = time.perf_counter() + _TURN_SECONDS
        samples = [self._sample(job, repeats)]
        while len(samples) < _SAMPLES_PER_TURN and time.perf_counter() < end:
            samples.append(self._sample(job, repeats))
        return samples

    def _sample(self, job: str, repeats: int) -> Sample:
        if self.driver.info.is_gpu:
            return Sample(self._jobs[job](repeats), disturbed=False)
        before = _seconds_without_a_core()
        seconds = self._jobs[job](repeats)
        after = _seconds_without_a_core()
        waited = max((after[thread] - before.get(thread, 0) for thread in after), default=0)
        return Sample(seconds, disturbed=waited > _TOLERABLE_WAIT * seconds * repeats)

    def clear(self) -> None:
        self._jobs.clear()
        self._left_out = []
        self._held.close()


def _seconds_without_a_core() -> dict[str, float]:
    """How long each of this process's threads has so far been ready to run but not running."""
    seconds = {}
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has ended, or the kernel keeps no such count
            seconds[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return seconds
