"""Stands between adapters and the driver in a worker: swaps programs, and watches launches."""

import hashlib
import signal
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Execution, Worker
from kernelproof.device_impl.runtime.driver import BoundLaunch, Driver
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.outcomes import Outcome

_HUNG = "a launch used up its processor time"
_QUICKEST_BUILD_SECONDS = 0.01
_CALL_SECONDS = 180


@attrs.frozen
class Substitute:
    program: Program
    cpu_seconds: float
    """A launch that takes more has hung. Unlike a clock, this is the same on a busy machine."""


@attrs.define
class Sightings:
    """What has been launched, under the original programs."""

    cpu_seconds: dict[tuple[Program, str], float] = attrs.field(factory=dict)
    """Of each entry's slowest launch."""
    code: dict[Program, set[str]] = attrs.field(factory=partial(defaultdict, set))
    """Digests of the machine code that the driver has left in its cache."""


class _Interceptor:
    def __init__(self, driver: Driver, cache_folder: Path) -> None:
        self._driver, self._bind, self._folder = driver, driver.bind, cache_folder
        self._libraries = set(cache_folder.rglob("*.so"))
        self.substitutes: Mapping[Program, Substitute] = {}
        self.sightings = Sightings()
        driver.bind = self.bind  # type: ignore[method-assign]

    def bind(self, launch: Launch) -> BoundLaunch:
        began, substitute = time.perf_counter(), self.substitutes.get(launch.program)
        bound = self._bind(
            attrs.evolve(launch, program=substitute.program) if substitute else launch
        )

        def run() -> Any:
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, substitute.cpu_seconds if substitute else 0)
            try:
                result = bound()
                self._driver.finish()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
            seconds, key = self.sightings.cpu_seconds, (launch.program, launch.entry)
            seconds[key] = max(seconds.get(key, 0), time.process_time() - start)
            if time.perf_counter() - began > _QUICKEST_BUILD_SECONDS:
                new = set(self._folder.rglob("*.so")) - self._libraries
                self._libraries |= new
                self.sightings.code[launch.program].update(map(_digest_of_code, new))
            return result

        return run


_interceptor = cache(_Interceptor)


def _digest_of_code(library: Path) -> str:
    """Of what gets loaded, which leaves out names of files and numbers of lines."""
    with library.open("rb") as file:
        loaded = [
            section.data()
            for section in ELFFile(file).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOTE"
        ]
    return hashlib.sha256(b"".join(loaded)).hexdigest()


def _substitute(folder: Path, substitutes: Mapping[Program, Substitute], watch: Stopwatch) -> None:
    interceptor = _interceptor(watch.driver, folder)
    interceptor.substitutes, interceptor.sightings = substitutes, Sightings()


def _take_sightings(folder: Path, watch: Stopwatch) -> Sightings:
    interceptor = _interceptor(watch.driver, folder)
    taken, interceptor.sightings = interceptor.sightings, Sightings()
    return taken


class InterceptedWorker(Worker):
    """A worker on one thread, with a build cache of its own."""

    def __init__(self, target: str, cache_folder: Path) -> None:
        # NVIDIA's and Mesa's drivers keep caches elsewhere.
        uncached = {"CUDA_CACHE_DISABLE": "1", "MESA_SHADER_CACHE_DISABLE": "true"}
        super().__init__(target, 1, {"KERNELPROOF_CACHE": str(cache_folder), **uncached})
        self.cache_folder = cache_folder
        self._substitutes: Mapping[Program, Substitute] = {}
        self._informed = False

    def substitute(self, substitutes: Mapping[Program, Substitute]) -> None:
        self._substitutes, self._informed = substitutes, False
        self.needs_alignment = False  # what one mutant needs must not excuse the next

    def take_sightings(self) -> Sightings:
        reply = self.call(partial(_take_sightings, self.cache_folder), _CALL_SECONDS)
        return reply.value or Sightings()

    def run(self, kernel: Kernel, *args: Any, **kwargs: Any) -> Execution:
        self.assign(kernel)
        if not self._informed:
            self.call(partial(_substitute, self.cache_folder, self._substitutes), _CALL_SECONDS)
            self._informed = True
        execution = super().run(kernel, *args, **kwargs)
        if execution.reply.signal == signal.SIGPROF:
            hung = attrs.evolve(execution.reply, outcome=Outcome.TIMED_OUT, message=_HUNG)
            return attrs.evolve(execution, reply=hung)
        return execution

    def stop(self) -> None:
        super().stop()
        self._informed = False
