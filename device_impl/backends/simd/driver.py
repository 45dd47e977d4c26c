"""Builds kernels and calls them, in ranges over several threads where they allow it."""

import ctypes
import math
import re
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.simd import by_value, trampolines
from kernelproof.device_impl.backends.simd.building import (
    built,
    is_shared_library,
)
from kernelproof.device_impl.backends.simd.levels import SME, select_level
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.packing import (
    Layout,
    Packer,
    arguments_layout,
    own_type,
    unpacker,
)
from kernelproof.device_impl.backends.simd.processors import Processor, Processors
from kernelproof.device_impl.backends.simd.signatures import (
    VOID,
    CType,
    Function,
    Member,
    function_of,
    scalar_type,
)
from kernelproof.device_impl.backends.simd.streaming import streaming_keywords
from kernelproof.device_impl.backends.simd.undefined import UndefinedSymbol
from kernelproof.device_impl.runtime.arguments import untyped
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Launch, Program, Source
from kernelproof.device_impl.runtime.processes import host_name
from kernelproof.device_impl.runtime.used_files import note_used
from kernelproof.device_impl.toolchain.compilers import compiler_for
from kernelproof.device_impl.toolchain.remembering import remembered
from kernelproof.device_impl.toolchain.zig import Zig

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
        emulated, bits = self._level.emulated, self._level.vector_bits
        self._processors = Processors(self._level, self._compiler)
        self._threads = 1 if emulated else threads
        self._pool = ThreadPoolExecutor(self._threads)
        title = f"{bits}-bit {self._level.title}" if bits else self._level.title
        self.info = DeviceInfo(
            f"{title} {'emulated ' * emulated}on {host_name()}",
            ", ".join([self._compiler.version, *self._processors.tools]),
            emulated=emulated,
            max_elements=_EMULATED_ELEMENTS if emulated else None,
            features=(self._level.title.lower(),) if bits else (),
            vector_bits=bits,
        )

    def bind(self, launch: Launch) -> BoundLaunch:
        program, entry, args = launch.program, launch.entry, launch.args
        function, types = self._function(program, entry), None
        if function.parameters is None:
            args = tuple(map(untyped, args))
            types = tuple(map(own_type, args))
        returns = None if launch.returns is None else np.dtype(launch.returns)
        callee = self._callee(program, entry, types, returns, bool(launch.grid))
        processor = self._processor(program)
        packer = Packer(processor.place, processor.pointer)
        data = callee.header + packer.pack(callee.arguments, args)
        if callee.ends and launch.grid:
            ranges, threads = self._split(math.prod(launch.grid), math.prod(launch.local or ()))
            blocks = [packer.place(data + packer.pack(callee.ends, ends)) for ends in ranges]
        else:
            blocks, threads = [packer.place(data)], 1
        try:
            calls = [processor.call(block) for block in blocks]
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
        self._processors.release()

    def check_only_pages(self) -> None:
        self._processors.check_only_pages()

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
            self._processors.of(library).load(library, linked)
        except UndefinedSymbol as used:  # by a constructor
            raise self._undefined(program, ".init_array", used.name) from None
        return library

    @remembered
    def _processor(self, program: Program) -> Processor:
        return self._processors.of(self.library(program))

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
        by_value.refuse_hidden_packing(self._compiler, program, entry, parameters)
        keywords = ("", "")
        if self._level.title == SME.title and function.parameters is not None:
            keywords = streaming_keywords(Zig(self._level), program, function.symbol)
        source = trampolines.trampoline(entry, parameters, result, function.is_variadic, keywords)
        passed = [result, *(parameter.type for parameter in parameters)]
        by_value.refuse_mixed_bit_fields(self._level, entry, passed)
        options = by_value.vector_options(self._level, program, entry, passed)
        try:
            trampoline = self._trampoline(self._processor(program), source, options)
        except BuildError:
            names = ", ".join(kind.name for kind in passed if kind.members)
            raise AdapterError(
                f"cannot tell how {entry} passes {names} by value; it needs a wrapper"
            ) from None
        address = self._processor(program).address(self.library(program), function.symbol)
        header = struct.pack(f"QQ{trampolines.slot_size(result)}x", trampoline, address)
        ends = None
        if has_grid and [parameter.name for parameter in parameters[-2:]] == ["begin", "end"]:
            parameters, ends = parameters[:-2], arguments_layout(entry, parameters[-2:])
        unpack = None if ends or result is VOID else unpacker(result)
        arguments = arguments_layout(entry, parameters)
        return _Callee(header, arguments, ends, ctypes.c_char * result.size, unpack)

    @remembered
    def _trampoline(self, processor: Processor, source: Source, options: tuple[str, ...]) -> int:
        library = Library(self._compiler.helper_library(source, options))
        processor.load(library)
        return processor.address(library, trampolines.SYMBOL)

    @remembered
    def _undefined(self, program: Program, symbol: str, used: str) -> BuildError:
        """Names every undefined symbol that the function may come to, and not just the first."""
        undefined = self._processors.undefined_names()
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
