"""Builds C and C++ kernels and calls them, in ranges over several threads where they allow it."""

import ctypes
import math
import platform
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.simd import trampolines
from kernelproof.device_impl.backends.simd.building import (
    alignment_in_source,
    built,
    is_prebuilt,
    is_shared_library,
)
from kernelproof.device_impl.backends.simd.emulator import Emulator
from kernelproof.device_impl.backends.simd.host import Host
from kernelproof.device_impl.backends.simd.levels import select_level
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.packing import (
    Layout,
    Packer,
    arguments_layout,
    own_type,
    unpacker,
)
from kernelproof.device_impl.backends.simd.processor import UndefinedSymbol
from kernelproof.device_impl.backends.simd.signatures import (
    VOID,
    CType,
    Function,
    Member,
    function_of,
    scalar_type,
)
from kernelproof.device_impl.runtime.arguments import untyped
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Launch, Program, Source
from kernelproof.device_impl.runtime.processes import host_name
from kernelproof.device_impl.runtime.used_files import note_used
from kernelproof.device_impl.toolchain.compilers import compiler_for
from kernelproof.device_impl.toolchain.remembering import remembered

_EMULATED_ELEMENTS = 300_000  # a second or two for the heavier ops
_FEWEST_RANGES = 3  # a first, a middle and a last one, so that small cases test the split too
_RANGES_PER_THREAD = 8  # lets the other threads make up for one that is held back
_NEEDS_GCC = re.compile("St3__1|__kmpc_|^omp_")


@attrs.frozen
class _Callee:
    """All that is the same in each call of a function."""

    header: bytes
    """The start of its trampoline's block."""
    arguments: Layout
    ends: Layout | None
    """The last two arguments, if the function is called on ranges."""
    result: type[ctypes.Array[ctypes.c_char]]
    unpack: Callable[[bytes], Any] | None


class SimdDriver(Driver):
    def __init__(self, selector: str, threads: int) -> None:
        self._level = select_level(selector)
        self._compiler = compiler_for(self._level)
        emulated = self._level.machine != platform.machine()
        self._processor = Emulator() if emulated else Host(self._compiler)
        self._threads = 1 if emulated else threads
        self._pool = ThreadPoolExecutor(self._threads)
        self.info = DeviceInfo(
            f"{self._level.title} {'emulated ' * emulated}on {host_name()}",
            self._compiler.version,
            emulated=emulated,
            max_elements=_EMULATED_ELEMENTS if emulated else None,
        )

    def bind(self, launch: Launch) -> BoundLaunch:
        program, entry, args = launch.program, launch.entry, launch.args
        function, types = self._function(program, entry), None
        if function.parameters is None:
            args = tuple(map(untyped, args))
            types = tuple(map(own_type, args))
        returns = None if launch.returns is None else np.dtype(launch.returns)
        callee = self._callee(program, entry, types, returns, bool(launch.grid))
        packer = Packer(self._processor.place)
        data = callee.header + packer.pack(callee.arguments, args)
        if callee.ends and launch.grid:
            ranges, threads = self._split(math.prod(launch.grid), math.prod(launch.local or ()))
            blocks = [packer.place(data + packer.pack(callee.ends, ends)) for ends in ranges]
        else:
            blocks, threads = [packer.place(data)], 1
        try:
            calls = [self._processor.call(block, packer.allocations) for block in blocks]
        except UndefinedSymbol as used:
            raise self._undefined(program, function.symbol, used.name) from None
        call = partial(self._share, calls, threads) if callee.ends else calls[0]
        unpack, room = callee.unpack, callee.result
        result = room.from_address(blocks[0] + trampolines.RESULT_OFFSET) if unpack else room()

        def run() -> Any:
            try:
                call()
            except UndefinedSymbol as used:
                raise self._undefined(program, function.symbol, used.name) from None
            return unpack(result.raw) if unpack else None

        return run

    def release(self) -> None:
        self._processor.release()

    def _split(self, items: int, fewest_per_thread: int) -> tuple[list[tuple[int, int]], int]:
        """Ranges of work items, and the number of threads that they are worth."""
        threads = max(1, min(self._threads, items // max(fewest_per_thread, 1)))
        count = min(items, _FEWEST_RANGES if threads == 1 else threads * _RANGES_PER_THREAD)
        ends = [items * index // count for index in range(1, count + 1)]
        # Last to first, so that a stray write into the next range is not overwritten afterwards.
        return list(pairwise([0, *ends]))[::-1], threads

    def _share(self, calls: list[Callable[[], None]], threads: int) -> None:
        waiting = iter(calls)
        others = [self._pool.submit(_drain, waiting) for _ in range(threads - 1)]
        try:
            _drain(waiting)
        except Exception:
            wait(others)  # the tensors are about to be released
            raise
        for other in others:
            other.result()

    @remembered
    def library(self, program: Program) -> Library:
        linked = [s for s in program.sources if isinstance(s, Path) and is_shared_library(s)]
        note_used(linked)
        is_alone = len(linked) == len(program.sources) == 1
        library = Library(linked.pop() if is_alone else built(self._compiler, program))
        if library.machine != self._level.machine:
            raise BuildError(f"{library.path} is for {library.machine}, not {self._level.machine}")
        try:
            self._processor.load(library, linked)
        except UndefinedSymbol as used:  # by a constructor
            raise self._undefined(program, ".init_array", used.name) from None
        return library

    @remembered
    def _function(self, program: Program, entry: str) -> Function:
        return function_of(self.library(program), entry)

    @remembered
    def _callee(
        self,
        program: Program,
        entry: str,
        types: tuple[CType, ...] | None,
        returns: np.dtype[Any] | None,
        has_grid: bool,
    ) -> _Callee:
        function = self._function(program, entry)
        parameters = function.parameters or tuple(Member("", kind) for kind in types or ())
        result = function.result or (VOID if returns is None else scalar_type(returns))
        self._refuse_hidden_packing(program, entry, parameters)
        source = trampolines.trampoline(entry, parameters, result, function.is_variadic)
        options = self._vector_options(program, entry, [result, *(p.type for p in parameters)])
        try:
            trampoline = self._trampoline(source, options)
        except BuildError:
            passed = ", ".join(t.name for t in (result, *(p.type for p in parameters)) if t.members)
            raise AdapterError(
                f"cannot tell how {entry} passes {passed} by value; it needs a wrapper"
            ) from None
        address = self._processor.address(self.library(program), function.symbol)
        header = struct.pack(f"QQ{trampolines.slot_size(result)}x", trampoline, address)
        ends = None
        if has_grid and [parameter.name for parameter in parameters[-2:]] == ["begin", "end"]:
            parameters, ends = parameters[:-2], arguments_layout(entry, parameters[-2:])
        unpack = None if ends or result is VOID else unpacker(result)
        arguments = arguments_layout(entry, parameters)
        return _Callee(header, arguments, ends, ctypes.c_char * result.size, unpack)

    @remembered
    def _trampoline(self, source: Source, options: tuple[str, ...]) -> int:
        library = Library(self._compiler.helper_library(source, options))
        self._processor.load(library)
        return self._processor.address(library, trampolines.SYMBOL)

    def _refuse_hidden_packing(
        self, program: Program, entry: str, parameters: Sequence[Member]
    ) -> None:
        """Debug information does not show packing that only lowers a struct's alignment.

        That changes the struct's place in a call if the alignment seems larger than a stack slot's.
        """
        for kind in (parameter.type for parameter in parameters):
            apparent = trampolines.alignment_of(kind)
            if kind.kind in ("struct", "union") and apparent > 8 and not kind.by_reference:
                real = alignment_in_source(self._compiler, program, kind.name)
                if real and real < apparent:
                    raise AdapterError(
                        f"{entry} takes {kind.name} by value, which is packed to an alignment of "
                        f"{real}; pass it by pointer, or through a wrapper"
                    )

    def _vector_options(
        self, program: Program, entry: str, passed: Sequence[CType]
    ) -> tuple[str, ...]:
        """The options with which a trampoline passes wide vectors as the function takes them."""
        vectors = trampolines.wide_vectors(passed) if self._level.machine == "x86_64" else []
        if not vectors:
            return ()
        if not any(map(is_prebuilt, program.sources)):
            return tuple(option for option in program.options if option.startswith("-m"))
        for vector in vectors:  # an intrinsic's type is of no use without its instructions
            if not vector.name.startswith(("__m256", "__m512")):
                raise AdapterError(
                    f"how {entry} passes a {vector.name} depends on the options that it was built "
                    "with; it needs a wrapper"
                )
        return ("-mavx512f",) if any(v.name.startswith("__m512") for v in vectors) else ()

    @remembered
    def _undefined(self, program: Program, symbol: str, used: str) -> BuildError:
        """Names every undefined symbol that the function may come to, and not just the first."""
        undefined = set(self._processor.undefined.names)
        if not any(map(is_shared_library, program.sources)):  # which cannot be taken apart
            with suppress(BuildError):
                undefined &= Library(built(self._compiler, program, only=symbol)).imports()
        names = [used, *sorted(undefined - {used})]
        message = f"undefined symbol: {', '.join(names)}"
        if self.info.emulated:
            message += ", which the emulator does not provide"
        elif any(map(_NEEDS_GCC.search, names)):
            message += "; for OpenMP, C++ streams and threads, set CC=gcc"
        return BuildError(message)


def _drain(calls: Iterator[Callable[[], None]]) -> None:
    for call in calls:
        call()


def open_driver(selector: str, threads: int) -> Driver:
    return SimdDriver(selector, threads)
