"""Intercepts a worker's launches, to swap in mutated programs and to record what ran."""

import hashlib
import signal
import time
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import attrs
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Execution, Worker
from kernelproof.device_impl.runtime.driver import BoundLaunch, Driver
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.outcomes import Outcome
from kernelproof.validation.mutation.reach import EntryPoint

_HUNG = "a launch used up its processor time"
_QUICKEST_BUILD_SECONDS = 0.01
_CALL_SECONDS = 180


@attrs.frozen
class Substitute:
    program: Program
    cpu_seconds: float
    """A launch that takes more has hung. Unlike a clock, this is the same on a busy machine."""


class Launched(NamedTuple):
    entry: EntryPoint
    """With the original program, also where a substitute ran."""
    cpu_seconds: float
    code: set[str]
    """Digests of the machine code that was built for this launch, if any was."""


class _Interceptor:
    def __init__(self, driver: Driver, target: str, cache_folder: Path) -> None:
        self._driver, self._bind = driver, driver.bind
        self._target, self._folder = target, cache_folder
        self._libraries = set(cache_folder.rglob("*.so"))
        self.substitutes: Mapping[Program, Substitute] = {}
        self.launches: list[Launched] = []
        driver.bind = self.bind  # type: ignore[method-assign]

    def bind(self, launch: Launch) -> BoundLaunch:
        began, substitute = time.perf_counter(), self.substitutes.get(launch.program)
        actual = attrs.evolve(launch, program=substitute.program) if substitute else launch
        bound = self._bind(actual)

        def run() -> Any:
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, substitute.cpu_seconds if substitute else 0)
            try:
                result = bound()
                self._driver.finish()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
            seconds, built = time.process_time() - start, set[Path]()
            if time.perf_counter() - began > _QUICKEST_BUILD_SECONDS:
                built = set(self._folder.rglob("*.so")) - self._libraries
                self._libraries |= built
            entry = EntryPoint(self._target, launch.program, launch.entry)
            digests = [*map(_digest_of_code, built), self._driver.code_digest(actual)]
            self.launches.append(Launched(entry, seconds, set(filter(None, digests))))
            return result

        return run


_interceptor = cache(_Interceptor)  # one in each worker's process


def _digest_of_code(library: Path) -> str:
    """Only the loaded sections count, since the others hold file names and line numbers."""
    with library.open("rb") as file:
        loaded = [
            section.data()
            for section in ELFFile(file).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOTE"
        ]
    return hashlib.sha256(b"".join(loaded)).hexdigest()


def _exchange(
    target: str, folder: Path, substitutes: Mapping[Program, Substitute], watch: Stopwatch
) -> list[Launched]:
    interceptor = _interceptor(watch.driver, target, folder)
    launches = interceptor.launches
    interceptor.substitutes, interceptor.launches = substitutes, []
    return launches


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
        self.needs_alignment = 0  # each mutant is first tried without alignment

    def take_launches(self) -> list[Launched]:
        """The launches since the last call. This also sends the substitutes to the process."""
        self._informed = True
        exchange = partial(_exchange, self.target, self.cache_folder, self._substitutes)
        return self.call(exchange, _CALL_SECONDS).value or []

    def run(self, kernel: Kernel, *args: Any, **kwargs: Any) -> Execution:
        self.assign(kernel)
        if not self._informed:
            self.take_launches()
        execution = super().run(kernel, *args, **kwargs)
        if execution.reply.signal == signal.SIGPROF:
            hung = attrs.evolve(execution.reply, outcome=Outcome.TIMED_OUT, message=_HUNG)
            return attrs.evolve(execution, reply=hung)
        return execution

    def stop(self) -> None:
        super().stop()
        self._informed = False
