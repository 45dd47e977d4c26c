"""Runs AArch64 libraries on unicorn, with every access checked against the tensors' elements."""

import ctypes
import importlib.util
import mmap
import struct
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from kernelproof.device_impl.backends.simd import guest_imports
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.features import missing_on_unicorn
from kernelproof.device_impl.backends.simd.guest import (
    HEAP_BYTES,
    IMAGE_BYTES,
    STRUCT_BYTES,
    Guest,
    Word,
)
from kernelproof.device_impl.backends.simd.levels import BASELINE
from kernelproof.device_impl.backends.simd.undefined import UndefinedSymbol
from kernelproof.device_impl.runtime.faults import BuildError, Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain.compilers import compiler_for
from kernelproof.dtypes import Array
from kernelproof.errors import MissingCompiler, Unavailable
from kernelproof.outcomes import Outcome
from kernelproof.tensors import MAX_RANK

# The arena holds the stack, structs, libraries, stubs and the heap. The stack comes first, so that
# it overflows into unmapped memory.
_STACK_BYTES = 8 << 20
_MOST_STUBS = 1 << 13
_STUB = bytes.fromhex("010000d4 c0035fd6")  # svc #0; ret
_UNDEFINED_INSTRUCTION = 1
_MAP_NORESERVE = 0x4000


class _Stop(IntEnum):
    RETURNED, READ, WROTE, JUMPED, TRAPPED, CALLED_STUB = range(6)


class _State(ctypes.Structure):
    _fields_ = (
        *((name, Word) for name in ("arena", "arena_bytes", "stubs", "heap", "heap_end")),
        ("host_functions", ctypes.POINTER(Word)),
        ("tensors", ctypes.c_char_p),
        ("tensor_count", Word),
        *((name, Word) for name in ("stop", "address", "size", "pc", "caller")),
    )


class Emulator(Guest):
    def __init__(self) -> None:
        self._core = _open_core()
        self._state = state = _State.in_dll(self._core, "state")
        stub_bytes = _MOST_STUBS * len(_STUB)
        state.arena_bytes = _STACK_BYTES + STRUCT_BYTES + IMAGE_BYTES + stub_bytes + HEAP_BYTES
        self._arena = mmap.mmap(-1, state.arena_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        state.arena = ctypes.addressof(ctypes.c_char.from_buffer(self._arena))
        super().__init__(state.arena + _STACK_BYTES)
        state.stubs = self._structs + STRUCT_BYTES + IMAGE_BYTES
        state.heap = state.stubs + stub_bytes
        state.heap_end = state.heap + HEAP_BYTES
        state.host_functions = (Word * _MOST_STUBS)()
        ctypes.memmove(state.stubs, _STUB * _MOST_STUBS, stub_bytes)
        if self._core.open_engine():
            raise Unavailable("unicorn cannot emulate AArch64 on this host")
        self._map(state.arena, _STACK_BYTES + STRUCT_BYTES)
        self._map(state.stubs, stub_bytes, executable=True)
        self._map(state.heap, HEAP_BYTES)

    def release(self) -> None:
        super().release()
        self._state.tensors, self._state.tensor_count = b"", 0

    def check_only_pages(self) -> None:
        self._core.check_only_pages()

    def _map(self, address: int, size: int, executable: bool = False) -> None:
        if self._core.map(address, size, executable):
            raise Fault(Outcome.CRASHED, f"the emulator cannot map {size} bytes", fatal=True)

    def _share(self, memory: Array) -> int:
        self._map(memory.ctypes.data, memory.size)
        return memory.ctypes.data

    def _unshare(self, shared: Sequence[tuple[Array, int]]) -> None:
        for memory, address in shared:
            self._core.unmap(address, memory.size)

    def _function(self, name: str) -> int:
        if name in guest_imports.STREAMS:
            variable: int = self._core.guest_malloc(ctypes.sizeof(Word))
            Word.from_address(variable).value = Word.in_dll(self._core, name).value
            return variable
        number = self._stub_number(name)
        if name not in guest_imports.FATAL:
            function = self._core[guest_imports.REPLACED.get(name, name)]
            self._state.host_functions[number] = ctypes.cast(function, ctypes.c_void_p).value
        return int(self._state.stubs + number * len(_STUB))

    def _run(self, function: int, argument: int) -> None:
        state = self._state
        if state.tensor_count != len(self._allocations):
            state.tensors = b"".join(map(_described, self._allocations))
            state.tensor_count = len(self._allocations)
        self._core.run(function, argument, self._structs)
        stop = _Stop(state.stop)
        if stop is _Stop.CALLED_STUB and not state.address:  # a call returns to the first stub
            return
        if name := self.undefined.near(state.address):
            raise UndefinedSymbol(name)
        is_unknown = stop is _Stop.TRAPPED and state.size == _UNDEFINED_INSTRUCTION
        if is_unknown and (missing := missing_on_unicorn(state.address)):
            raise missing
        raise self._with_line(self._fault(stop, state.address, state.size), state.pc, state.caller)

    def _fault(self, stop: _Stop, address: int, detail: int) -> Fault:
        if stop is _Stop.CALLED_STUB:
            return Fault(Outcome.CRASHED, f"called {self._imports[address]}")
        if stop is _Stop.JUMPED:
            return Fault(Outcome.CRASHED, f"jumped to address {address:#x}, which holds no code")
        if stop is _Stop.TRAPPED:
            unknown = detail == _UNDEFINED_INSTRUCTION
            cause = "an instruction that the emulator does not know" if unknown else "a trap"
            return Fault(Outcome.CRASHED, f"ran into {cause}")
        return self._stray_access(address, "write" if stop is _Stop.WROTE else "read")


def _open_core() -> ctypes.CDLL:
    package = importlib.util.find_spec("unicorn")
    if package is None or package.origin is None:
        raise Unavailable("NEON is emulated on this host: pip install unicorn")
    folder = Path(package.origin).parent
    sources = (Path(__file__).with_suffix(".c"), folder / "lib" / "libunicorn.so.2")
    try:
        path = built(compiler_for(BASELINE), Program(sources, includes=(folder / "include",)))
        core = ctypes.CDLL(str(path))
    except (BuildError, OSError) as error:
        raise MissingCompiler(f"the emulator does not build: {error}") from None
    core.map.argtypes = (Word, Word, ctypes.c_bool)
    core.unmap.argtypes = (Word, Word)
    core.run.argtypes = (Word, Word, Word)
    core.guest_malloc.restype = Word
    return core


def _described(allocation: Allocation) -> bytes:
    """An allocation as emulator.c's `struct tensor`."""
    start, end = allocation.address + allocation.start, allocation.address + allocation.end
    elements = allocation.elements
    axes = zip(map(abs, elements.strides), elements.shape, strict=True)
    row_bytes, outer = elements.itemsize * bool(elements.size), []
    for stride, extent in sorted(axis for axis in axes if axis[0] and axis[1] > 1):
        if stride == row_bytes:
            row_bytes *= extent
        else:
            outer.append((stride, extent - 1))
    fields = [start, end, allocation.overread, row_bytes, len(outer)]
    fields += [field for axis in outer[::-1] + [(0, 0)] * (MAX_RANK - len(outer)) for field in axis]
    return struct.pack(f"{len(fields)}Q", *fields)
