"""Runs AArch64 libraries on unicorn, with every access checked against the tensors' elements."""

import ctypes
import importlib.util
import mmap
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path

from kernelproof.device_impl.backends.simd import guest_imports
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.features import missing_on_emulator
from kernelproof.device_impl.backends.simd.levels import BASELINE
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.processor import (
    STRUCT_ALIGNMENT,
    UndefinedSymbol,
    UndefinedSymbols,
)
from kernelproof.device_impl.backends.simd.source_lines import source_line
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError, Fault, OutOfBounds
from kernelproof.device_impl.runtime.fences import GUARD_BYTES, Allocation
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain.compilers import compiler_for
from kernelproof.device_impl.toolchain.elf import WEAK
from kernelproof.dtypes import Array
from kernelproof.errors import MissingCompiler, Unavailable
from kernelproof.outcomes import Outcome
from kernelproof.tensors import MAX_RANK

# The arena's parts, in order. The stack comes first, so that it overflows into unmapped memory.
_STACK_BYTES = 8 << 20
_STRUCT_BYTES = 64 << 20
_IMAGE_BYTES = 1 << 30
_MOST_STUBS = 1 << 13
_HEAP_BYTES = 1 << 30
_STUB = bytes.fromhex("010000d4 c0035fd6")  # svc #0; ret
_MOST_MAPPED_BYTES = 64 << 20  # mapping is slow and tensors' pages are reused, so they stay mapped
_MOST_MAPPINGS = 100
_RELATIVE, _SYMBOLIC = 1027, (257, 1025, 1026)  # R_AARCH64_RELATIVE; ABS64, GLOB_DAT, JUMP_SLOT
_UNDEFINED_INSTRUCTION = 1
_INSTRUCTION_BYTES = 4
_MAP_NORESERVE = 0x4000
_Word = ctypes.c_uint64


class _Stop(IntEnum):
    RETURNED, READ, WROTE, JUMPED, TRAPPED, CALLED_STUB = range(6)


class _State(ctypes.Structure):
    _fields_ = (
        *((name, _Word) for name in ("arena", "arena_bytes", "stubs", "heap", "heap_end")),
        ("host_functions", ctypes.POINTER(_Word)),
        ("tensors", ctypes.c_char_p),
        ("tensor_count", _Word),
        *((name, _Word) for name in ("stop", "address", "size", "pc", "caller")),
    )


class Emulator:
    def __init__(self) -> None:
        self.undefined = UndefinedSymbols()
        self._core = _open_core()
        self._state = state = _State.in_dll(self._core, "state")
        stub_bytes = _MOST_STUBS * len(_STUB)
        state.arena_bytes = _STACK_BYTES + _STRUCT_BYTES + _IMAGE_BYTES + stub_bytes + _HEAP_BYTES
        self._arena = mmap.mmap(-1, state.arena_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        state.arena = ctypes.addressof(ctypes.c_char.from_buffer(self._arena))
        self._structs = self._next_struct = state.arena + _STACK_BYTES
        self._next_image = self._structs + _STRUCT_BYTES
        state.stubs = self._next_image + _IMAGE_BYTES
        state.heap = state.stubs + stub_bytes
        state.heap_end = state.heap + _HEAP_BYTES
        state.host_functions = (_Word * _MOST_STUBS)()
        ctypes.memmove(state.stubs, _STUB * _MOST_STUBS, stub_bytes)
        if self._core.open_engine():
            raise Unavailable("unicorn cannot emulate AArch64 on this host")
        self._map(state.arena, _STACK_BYTES + _STRUCT_BYTES)
        self._map(state.stubs, stub_bytes, executable=True)
        self._map(state.heap, _HEAP_BYTES)
        self._imports = [""]  # the first stub is where a call returns to
        self._bases: dict[Library, int] = {}
        self._mapped: dict[int, Array] = {}
        self._allocations: list[Allocation] = []

    def load(self, library: Library, linked: Sequence[Path] = ()) -> None:
        base = self._next_image
        for segment in library.elf.iter_segments("PT_LOAD"):
            start = base + segment["p_vaddr"]
            end = start + segment["p_memsz"] + -(start + segment["p_memsz"]) % mmap.PAGESIZE
            if end > self._state.stubs:
                raise BuildError("the emulator has no room for more code and static data")
            ctypes.memmove(start, segment.data(), segment["p_filesz"])
            # Stores to executable pages are slow, so only code is mapped as such.
            self._map(self._next_image, end - self._next_image, bool(segment["p_flags"] & 1))
            self._next_image = end
        for offset, kind, index, addend in library.relocations():
            target, symbol = base, library.dynamic[index]
            if kind in _SYMBOLIC and symbol.is_defined:
                target += symbol.value
            elif kind in _SYMBOLIC:
                target = 0 if symbol.binding == WEAK else self._imported(symbol.name)
            elif kind != _RELATIVE:
                raise BuildError("the emulator takes no thread-local data and no ifuncs")
            _Word.from_address(base + offset).value = target + addend
        self._bases[library] = base
        for section in library.sections("SHT_INIT_ARRAY"):
            count = section["sh_size"] // ctypes.sizeof(_Word)
            for constructor in (_Word * count).from_address(base + section["sh_addr"]):
                self._run(constructor, 0)

    def address(self, library: Library, symbol: str) -> int:
        return self._bases[library] + library.offsets[symbol]

    def place(self, data: bytes) -> int:
        address = self._next_struct
        self._next_struct += len(data) + -len(data) % STRUCT_ALIGNMENT
        if self._next_struct > self._structs + _STRUCT_BYTES:
            raise AdapterError(f"the emulator holds {_STRUCT_BYTES >> 20} MiB of structs at most")
        return int(ctypes.memmove(address, data, len(data)))

    def call(self, block: int, allocations: Sequence[Allocation]) -> Callable[[], None]:
        for allocation in allocations:
            if allocation not in self._allocations:
                self._admit(allocation)
        return partial(self._run, _Word.from_address(block).value, block)

    def release(self) -> None:
        self._next_struct = self._structs
        self._allocations.clear()
        self._state.tensors, self._state.tensor_count = b"", 0
        mapped_bytes = sum(memory.size for memory in self._mapped.values())
        if mapped_bytes > _MOST_MAPPED_BYTES or len(self._mapped) > _MOST_MAPPINGS:
            while self._mapped:
                address, memory = self._mapped.popitem()
                self._core.unmap(address, memory.size)

    def _map(self, address: int, size: int, executable: bool = False) -> None:
        if size and self._core.map(address, size, executable):
            raise Fault(Outcome.CRASHED, f"the emulator cannot map {size} bytes", fatal=True)

    def _imported(self, name: str) -> int:
        if name in guest_imports.STREAMS:
            variable: int = self._core.guest_malloc(ctypes.sizeof(_Word))
            _Word.from_address(variable).value = _Word.in_dll(self._core, name).value
            return variable
        own = guest_imports.REPLACED.get(name)
        if not (own or name in guest_imports.FORWARDED or name in guest_imports.FATAL):
            return self.undefined.address(name)
        if name not in self._imports:
            if own or name in guest_imports.FORWARDED:
                address = ctypes.cast(self._core[own or name], ctypes.c_void_p).value
                self._state.host_functions[len(self._imports)] = address
            self._imports.append(name)
        return int(self._state.stubs + self._imports.index(name) * len(_STUB))

    def _admit(self, allocation: Allocation) -> None:
        if allocation.address not in self._mapped:
            self._map(allocation.address, allocation.memory.size)
            self._mapped[allocation.address] = allocation.memory
        self._allocations.append(allocation)
        self._state.tensors = b"".join(map(_described, self._allocations))
        self._state.tensor_count = len(self._allocations)

    def _run(self, function: int, argument: int) -> None:
        state = self._state
        self._core.run(function, argument, self._structs)
        stop = _Stop(state.stop)
        if stop is _Stop.CALLED_STUB and not state.address:
            return
        if name := self.undefined.near(state.address):
            raise UndefinedSymbol(name)
        is_unknown = stop is _Stop.TRAPPED and state.size == _UNDEFINED_INSTRUCTION
        if is_unknown and (missing := missing_on_emulator(state.address)):
            raise missing
        fault = self._fault(stop, state.address, state.size)
        fault.args = (f"{fault}{self._place_in_source()}",)
        raise fault

    def _place_in_source(self) -> str:
        state = self._state
        pc = state.caller - _INSTRUCTION_BYTES if state.pc >= state.stubs else state.pc
        for library, base in reversed(self._bases.items()):
            if pc >= base:
                line = source_line(library, pc - base)
                return f", at {line}" if line else ""
        return ""

    def _fault(self, stop: _Stop, address: int, detail: int) -> Fault:
        if stop is _Stop.CALLED_STUB:
            return Fault(Outcome.CRASHED, f"called {self._imports[address]}")
        if stop is _Stop.JUMPED:
            return Fault(Outcome.CRASHED, f"jumped to address {address:#x}, which holds no code")
        if stop is _Stop.TRAPPED:
            unknown = detail == _UNDEFINED_INSTRUCTION
            cause = "an instruction that the emulator does not know" if unknown else "a trap"
            return Fault(Outcome.CRASHED, f"ran into {cause}")
        verb = stop.name.lower()
        if nearest := _nearest(self._allocations, address):
            return OutOfBounds(nearest.breach(address, "write" if stop is _Stop.WROTE else "read"))
        return Fault(Outcome.CRASHED, f"{verb} address {address:#x}, which is in no tensor")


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
    core.map.argtypes = (_Word, _Word, ctypes.c_bool)
    core.unmap.argtypes = (_Word, _Word)
    core.run.argtypes = (_Word, _Word, _Word)
    core.guest_malloc.restype = _Word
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


def _nearest(allocations: Sequence[Allocation], address: int) -> Allocation | None:
    def distance(allocation: Allocation) -> int:
        offset = address - allocation.address
        return max(-offset, offset - allocation.memory.size + 1)

    return min((a for a in allocations if distance(a) <= GUARD_BYTES), key=distance, default=None)
