"""A worker that tells which of a kernel's branches ran. Its outputs are never judged."""

import inspect
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import backend_of, part_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime import builds as worker_builds
from kernelproof.device_impl.runtime import progress
from kernelproof.device_impl.runtime.branches import Seen
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.driver import BoundLaunch, Driver
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.device_impl.runtime.patches import Patches
from kernelproof.device_impl.runtime.python_branches import PythonTracer
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.device_impl.runtime.worker import Server
from kernelproof.dtypes import Array
from kernelproof.outcomes import Outcome

_ALIGNMENT = 128  # what a kernel needs less of is for its checks to find


class _Watcher:
    def __init__(self, driver: Driver, target: str, files: tuple[str, ...]) -> None:
        self._driver, self._bind, self._target = driver, driver.bind, target
        self._coverage = part_of(target, "coverage")
        self._tracer = PythonTracer(files, Server._call_adapter.__code__)
        self._instrumented: dict[Program, Any] = {}
        self._launched: dict[Any, None] = {}
        self._seen = Seen()
        self.launches = False
        worker_builds.tracer = self._tracer
        if type(driver).bind is not Driver.bind:
            driver.bind = self.bind  # type: ignore[method-assign]

    def bind(self, launch: Launch) -> BoundLaunch:
        self._tracer.is_paused = True  # the libraries that a build uses are no part of the kernel
        try:
            return self._measured(launch)
        finally:
            self._tracer.is_paused = False

    def _measured(self, launch: Launch) -> BoundLaunch:
        """A launch that would tell nothing is left out."""
        program = launch.program
        self._seen.programs[program] += 1
        if not self._coverage:
            self._seen.unmeasured.add(f"{backend_of(self._target)} drivers report no coverage")
        elif self.launches:
            if program not in self._instrumented:
                with progress.building(launch.entry):
                    self._instrumented[program] = self._coverage.instrumented(self._driver, program)
            if instrumented := self._instrumented[program]:
                bound = self._bind(attrs.evolve(launch, program=instrumented.program))
                self._launched[instrumented] = None
                return bound
            self._seen.unmeasured.add("prebuilt code and assembly report no coverage")
        return lambda: 0

    def take(self) -> Seen:
        seen, self._seen = self._seen, Seen()
        seen.add(self._tracer.take())
        while self._launched:
            seen.add(self._launched.popitem()[0].take(self._bind))
        return seen


_watcher = cache(_Watcher)  # one in each worker's process


def _exchange(target: str, files: tuple[str, ...], launches: bool, watch: Stopwatch) -> Seen:
    watcher = _watcher(watch.driver, target, files)
    watcher.launches = launches
    return watcher.take()


class Probe(Worker):
    def __init__(self, target: str, kernel: Kernel, patches: Patches | None) -> None:
        # Whatever CC names, one compiler measures, so that all machines find the same cases.
        super().__init__(target, 1, {"CC": ""}, kernel, patches)
        self.seen = Seen()
        self.latest = Seen()
        """What the last run has added to `seen`."""
        self.launches = False
        """Whether launches are built and run, or only noted."""
        self._probed = kernel
        code = getattr(inspect.unwrap(kernel.function), "__code__", None)
        self._files = (code.co_filename,) if code else ()
        self._informed: bool | None = None

    def attempt(self, case: Case, contents: Sequence[Array], timeout: float) -> Outcome:
        """Run a case once, and add to `seen`."""
        if self._informed != self.launches:
            self._take(timeout)
        placement = Placement(
            True, 0, max(_ALIGNMENT, self._probed.alignment), self._probed.overread
        )
        self.latest = Seen()
        reply = self.run(self._probed, case, contents, placement, timeout).reply
        if not reply.fatal:
            self._take(timeout)
        return reply.outcome

    def stop(self) -> None:
        super().stop()
        self._informed = None

    def _take(self, timeout: float) -> None:
        self._informed = self.launches
        reply = self.call(partial(_exchange, self.target, self._files, self.launches), timeout)
        if reply.outcome is Outcome.PASSED:
            self.latest = reply.value
            self.seen.add(self.latest)
        else:
            self.seen.unmeasured.add(f"reading the coverage ended in {reply.outcome}")
