"""Builds C and C++ kernels and calls them, in ranges over several threads where they allow it."""

import math
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from kernelproof.device_impl.backends.simd.building import built, is_shared_library
from kernelproof.device_impl.backends.simd.compilers import compiler_for
from kernelproof.device_impl.backends.simd.emulator import Emulator
from kernelproof.device_impl.backends.simd.frames import Frame, result_of, returns_float
from kernelproof.device_impl.backends.simd.levels import host_name, select_level
from kernelproof.device_impl.backends.simd.processor import Host, Processor
from kernelproof.device_impl.backends.simd.signatures import Function, Library, scalar_type
from kernelproof.device_impl.runtime.driver import (
    AdapterError,
    BoundLaunch,
    BuildError,
    DeviceInfo,
    Driver,
)
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.device_impl.runtime.used_files import note_used

_EMULATED_ELEMENTS = 300_000  # a second or two for the heavier ops
_FEWEST_RANGES = 3  # a first, a middle and a last one, so that small cases test the split too
_RANGES_PER_THREAD = 8  # lets the other threads make up for one that is held back


class SimdDriver(Driver):
    def __init__(self, selector: str, threads: int) -> None:
        self._level = select_level(selector)
        self._compiler = compiler_for(self._level)
        emulated = self._level.machine != platform.machine()
        self._processor: Processor = Emulator() if emulated else Host()
        self._threads = 1 if emulated else threads
        self._pool = ThreadPoolExecutor(self._threads)
        self._libraries: dict[Program, Library | str] = {}  # or the log of a failed build
        self._functions: dict[tuple[Library, str], Function] = {}
        self.info = DeviceInfo(
            f"{self._level.title} {'emulated ' * emulated}on {host_name()}",
            self._compiler.version,
            emulated=emulated,
            max_elements=_EMULATED_ELEMENTS if emulated else None,
        )

    def bind(self, launch: Launch) -> BoundLaunch:
        library = self._library(launch.program)
        if (library, launch.entry) not in self._functions:
            self._functions[library, launch.entry] = library.function(launch.entry)
        function = self._functions[library, launch.entry]
        result = function.result
        if result is None and launch.returns is not None:
            result = scalar_type(np.dtype(launch.returns))
        if result is not None and result.kind in ("record", "opaque") and result.size:
            raise AdapterError(f"{launch.entry} returns a {result.name}, which needs a wrapper")
        frame = Frame(self._level.machine, self._processor.place)
        ready = partial(self._processor.call, library, function.symbol)
        parameters = function.parameters
        if launch.grid and parameters and [p.name for p in parameters[-2:]] == ["begin", "end"]:
            frame.push(launch.entry, parameters[:-2], launch.args)
            ranges, threads = self._split(math.prod(launch.grid), math.prod(launch.local or ()))
            calls = [ready(frame.followed_by(*ends), False) for ends in ranges]
            return partial(self._share, calls, threads)
        frame.push(launch.entry, parameters, launch.args)
        call = ready(frame, returns_float(result))
        return lambda: result_of(call(), result)

    def release(self) -> None:
        self._processor.release()

    def _split(self, items: int, fewest_per_thread: int) -> tuple[list[tuple[int, int]], int]:
        """Ranges of work items, and the number of threads that they are worth."""
        threads = max(1, min(self._threads, items // max(fewest_per_thread, 1)))
        count = min(items, _FEWEST_RANGES if threads == 1 else threads * _RANGES_PER_THREAD)
        ends = [items * index // count for index in range(1, count + 1)]
        # Backwards, so that a range that writes into the next one spoils it for good.
        return list(pairwise([0, *ends]))[::-1], threads

    def _share(self, calls: list[Callable[[], int]], threads: int) -> None:
        waiting = iter(calls)
        others = [self._pool.submit(_drain, waiting) for _ in range(threads - 1)]
        _drain(waiting)
        for other in others:
            other.result()

    def _library(self, program: Program) -> Library:
        if program not in self._libraries:
            try:
                self._libraries[program] = self._loaded(program)
            except BuildError as error:
                self._libraries[program] = str(error)
        library = self._libraries[program]
        if isinstance(library, str):
            raise BuildError(library)
        return library

    def _loaded(self, program: Program) -> Library:
        path, *others = program.sources
        if others or not (isinstance(path, Path) and is_shared_library(path)):
            path, files = built(self._compiler, program)
            note_used(map(Path, files))
        library = Library(path)
        if library.machine != self._level.machine:
            raise BuildError(f"{path} is for {library.machine}, not {self._level.machine}")
        self._processor.load(library)
        return library


def _drain(calls: Iterator[Callable[[], int]]) -> None:
    for call in calls:
        call()


def open_driver(selector: str, threads: int) -> Driver:
    return SimdDriver(selector, threads)
