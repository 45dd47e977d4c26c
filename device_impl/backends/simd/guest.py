"""What the two emulators share: loading libraries into memory that the guest sees as we do."""

import ctypes
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from kernelproof.device_impl.backends.simd import guest_imports
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.source_lines import source_line
from kernelproof.device_impl.backends.simd.trampolines import STRUCT_ALIGNMENT
from kernelproof.device_impl.backends.simd.undefined import UndefinedSymbols
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError, Fault, OutOfBounds
from kernelproof.device_impl.runtime.fences import GUARD_BYTES, Allocation
from kernelproof.device_impl.toolchain.elf import WEAK
from kernelproof.dtypes import Array
from kernelproof.outcomes import Outcome

STRUCT_BYTES = 64 << 20
IMAGE_BYTES = 1 << 30
HEAP_BYTES = 1 << 30
_MOST_MAPPED_BYTES = 64 << 20  # mapping is slow and tensors' pages are reused, so they stay mapped
_MOST_MAPPINGS = 100
_RELATIVE = {"aarch64": 1027, "riscv64": 3}
_SYMBOLIC = {"aarch64": (257, 1025, 1026), "riscv64": (2, 5)}  # in data, the GOT and the PLT
Word = ctypes.c_uint64


class Guest(ABC):
    """Has the methods of `Host`. Structs and then libraries lie from the address `structs` on."""

    def __init__(self, structs: int) -> None:
        self.undefined = UndefinedSymbols()
        self._structs = self._next_struct = structs
        self._next_image = structs + STRUCT_BYTES
        self._imports = [""]
        """The function behind each stub. The first is the emulator's own."""
        self._bases: dict[Library, int] = {}
        self._mapped: dict[int, tuple[Array, int]] = {}
        """By our address, the pages of tensors and where the guest sees them."""
        self._allocations: list[Allocation] = []

    def load(self, library: Library, linked: Sequence[Path] = ()) -> None:
        base = self._next_image
        for segment in library.elf.iter_segments("PT_LOAD"):
            start = base + segment["p_vaddr"]
            end = start + segment["p_memsz"] + -(start + segment["p_memsz"]) % mmap.PAGESIZE
            if end > self._structs + STRUCT_BYTES + IMAGE_BYTES:
                raise BuildError("the emulator has no room for more code and static data")
            ctypes.memmove(start, segment.data(), segment["p_filesz"])
            # Stores to executable pages are slow, so only code is mapped as such.
            if end > self._next_image:
                self._map(self._next_image, end - self._next_image, bool(segment["p_flags"] & 1))
            self._next_image = end
        self._relocate(library, base)
        self._bases[library] = base
        for section in library.sections("SHT_INIT_ARRAY"):
            count = section["sh_size"] // ctypes.sizeof(Word)
            for constructor in (Word * count).from_address(base + section["sh_addr"]):
                self._run(constructor, 0)

    def address(self, library: Library, symbol: str) -> int:
        return self._bases[library] + library.offsets[symbol]

    def place(self, data: bytes) -> int:
        address = self._next_struct
        self._next_struct += len(data) + -len(data) % STRUCT_ALIGNMENT
        if self._next_struct > self._structs + STRUCT_BYTES:
            raise AdapterError(f"the emulator holds {STRUCT_BYTES >> 20} MiB of structs at most")
        return int(ctypes.memmove(address, data, len(data)))

    def pointer(self, allocation: Allocation, address: int) -> int:
        if allocation.address not in self._mapped:
            self._mapped[allocation.address] = allocation.memory, self._share(allocation.memory)
        if allocation not in self._allocations:
            self._allocations.append(allocation)
        return address - allocation.address + self._mapped[allocation.address][1]

    def call(self, block: int) -> Callable[[], None]:
        return partial(self._run, Word.from_address(block).value, block)

    def release(self) -> None:
        self._next_struct = self._structs
        self._allocations.clear()
        mapped_bytes = sum(memory.size for memory, _ in self._mapped.values())
        if mapped_bytes > _MOST_MAPPED_BYTES or len(self._mapped) > _MOST_MAPPINGS:
            self._unshare(list(self._mapped.values()))
            self._mapped.clear()

    @abstractmethod
    def _map(self, address: int, size: int, executable: bool = False) -> None:
        """Let the guest use these pages of structs or libraries."""

    @abstractmethod
    def _share(self, memory: Array) -> int:
        """Let the guest use a tensor's pages, and give the address at which it sees them."""

    @abstractmethod
    def _unshare(self, shared: Sequence[tuple[Array, int]]) -> None:
        """Undo all calls of `_share`."""

    @abstractmethod
    def _function(self, name: str) -> int:
        """The guest's address of one of the functions and streams in `guest_imports`."""

    @abstractmethod
    def _run(self, function: int, argument: int) -> None: ...

    def _stub_number(self, name: str) -> int:
        if name not in self._imports:
            self._imports.append(name)
        return self._imports.index(name)

    def _relocate(self, library: Library, base: int) -> None:
        """Edits a library that has just been laid out, before any of it runs."""
        for offset, kind, index, addend in library.relocations():
            symbol, is_symbolic = library.dynamic[index], kind in _SYMBOLIC[library.machine]
            if kind == _RELATIVE[library.machine]:
                target = base
            elif not is_symbolic:
                raise BuildError("the emulator takes no thread-local data and no ifuncs")
            elif symbol.is_defined:
                target = base + symbol.value
            elif symbol.binding == WEAK:
                target = 0
            elif symbol.name in guest_imports.PROVIDED:
                target = self._function(symbol.name)
            else:
                target = self.undefined.address(symbol.name)
            Word.from_address(base + offset).value = target + addend

    def _stray_access(self, address: int, access: Literal["read", "write"] | None) -> Fault:
        def distance(allocation: Allocation) -> int:
            offset = address - self._mapped[allocation.address][1]
            return max(-offset, offset - allocation.memory.size + 1)

        nearest = min(self._allocations, key=distance, default=None)
        if nearest and distance(nearest) <= GUARD_BYTES:
            ours = address - self._mapped[nearest.address][1] + nearest.address
            return OutOfBounds(nearest.breach(ours, access))
        verb = {"read": "read", "write": "wrote", None: "accessed"}[access]
        return Fault(Outcome.CRASHED, f"{verb} address {address:#x}, which is in no tensor")

    def _is_in_library(self, address: int) -> bool:
        return self._structs + STRUCT_BYTES <= address < self._next_image

    def _with_line(self, fault: Fault, pc: int, return_address: int) -> Fault:
        """Adds the source line: that of the call, if the fault was in a library function."""
        pc = pc if self._is_in_library(pc) else return_address - 1
        for library, base in reversed(self._bases.items()):
            if pc >= base:
                if line := source_line(library, pc - base):
                    fault.args = (f"{fault}, at {line}",)
                break
        return fault
