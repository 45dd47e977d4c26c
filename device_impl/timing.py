"""Times work that a worker holds ready: a kernel that has just run, or any other calls."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.driver import BoundLaunch, Driver
from kernelproof.device_impl.fences import Allocation
from kernelproof.device_impl.launch import Launch

_SAMPLE_SECONDS = 1e-3  # short calls are timed in runs this long, so that the clock's cost fades
_MOST_REPEATS = 16
_TURN_SECONDS = 0.015
_SAMPLES_PER_TURN = 4
_NEEDS_NO_WARM_UP = 0.05  # waking threads and filling caches is lost in a call this long


class _WatchedDriver(Driver):
    """The driver as an adapter meets it. Only `read` and `write` download through it."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.info = driver.info
        self.touched: dict[str, None] = {}

    def bind(self, launch: Launch) -> BoundLaunch:
        return self._driver.bind(launch)

    def array(self, tensor: DeviceTensor) -> Any:
        return self._driver.array(tensor)

    def finish(self) -> None:
        self._driver.finish()

    def download(self, allocation: Allocation) -> None:
        self.touched[allocation.name] = None
        self._driver.download(allocation)

    def upload(self, allocation: Allocation) -> None:
        self._driver.upload(allocation)


class RepeatableDevice(Device):
    """Notes an adapter's work on the host, and gives it the same workspaces when it runs again."""

    def __init__(self, driver: Driver, *args: Any) -> None:
        self._watched = _WatchedDriver(driver)
        super().__init__(self._watched, *args)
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

    def turn(self, job: str) -> list[float]:
        """Warm a job up and take a few samples of the seconds for one call."""
        timed = self._jobs[job]
        first = timed(1)
        if first > _NEEDS_NO_WARM_UP:
            return [first]
        repeats = min(_MOST_REPEATS, math.ceil(_SAMPLE_SECONDS / first)) if first else 1
        end = time.perf_counter() + _TURN_SECONDS
        samples = [timed(repeats)]
        while len(samples) < _SAMPLES_PER_TURN and time.perf_counter() < end:
            samples.append(timed(repeats))
        return samples

    def clear(self) -> None:
        self._jobs.clear()
        self._left_out = []
        self._held.close()
