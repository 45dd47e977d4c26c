"""Runs libraries under qemu-user, in a process that shares the tensors' pages with this one."""

import ctypes
import mmap
import os
import signal
import struct
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from kernelproof.device_impl.backends.simd import guest_imports, qemu_errata
from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.features import missing_on_qemu
from kernelproof.device_impl.backends.simd.guest import (
    HEAP_BYTES,
    IMAGE_BYTES,
    STRUCT_BYTES,
    Guest,
    Word,
)
from kernelproof.device_impl.backends.simd.levels import SME, Level
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.qemu_command import qemu_command
from kernelproof.device_impl.backends.simd.undefined import UndefinedSymbol
from kernelproof.device_impl.runtime.faults import BuildError, Fault
from kernelproof.device_impl.runtime.fences import GUARD_BYTES
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.runtime.processes import libc, memory_file
from kernelproof.device_impl.toolchain.compiler import Compiler
from kernelproof.dtypes import Array
from kernelproof.errors import MissingCompiler, Unavailable
from kernelproof.outcomes import Outcome

# Both processes see one file from this address on, where neither Linux nor qemu maps anything. The
# stack comes first, so that it overflows into unmapped memory. Tensors come last, and only the
# guest sees them there.
_ARENA = 1 << 36
_STACK_BYTES = 8 << 20
_STRUCTS = _ARENA + _STACK_BYTES
_HEAP = _STRUCTS + STRUCT_BYTES + IMAGE_BYTES
_TENSORS = _HEAP + HEAP_BYTES
_STUBS, _STUB_BYTES = 256, 8
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_MAP_FIXED, _MAP_FIXED_NOREPLACE = 0x10, 0x100000
_MESSAGE = struct.Struct("19Q")
_SCALAR_ARCHITECTURES = {"aarch64": "armv8-a", "riscv64": "rv64gc"}

_mmap = libc["mmap"]
_mmap.argtypes = (Word, Word, ctypes.c_int, ctypes.c_int, ctypes.c_int, Word)
_mmap.restype = Word


class _Request(IntEnum):
    CALL, MAP, UNMAP, RESUME, ABANDON = range(5)


class _Kind(IntEnum):
    DONE, SIGNALLED, CALLED_STUB, LEFT_STREAMING = range(4)


class _Reply(NamedTuple):
    kind: int
    stub: int
    integers: Sequence[int]
    floats: Sequence[int]
    caller: int


class Qemu(Guest):
    def __init__(self, level: Level, compiler: Compiler) -> None:
        super().__init__(_STRUCTS)
        command = qemu_command(level)
        self.title, self._level, self._compiler = command.title, level, compiler
        self._needs_detours = level.machine == "riscv64" and command.version < qemu_errata.FIXED_IN
        self._file = memory_file()
        self._next_tensor = _TENSORS
        self._file.truncate(_TENSORS - _ARENA)
        self._map_here(_ARENA, _TENSORS - _ARENA, _MAP_FIXED_NOREPLACE, _ARENA)
        self._program = Library(_guest_program(level, compiler))
        assert not self._program.relocations()
        self._process = subprocess.Popen(
            [*command.words, self._program.path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._file.fileno()],
            env={name: v for name, v in os.environ.items() if not name.startswith("QEMU_")},
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        try:
            with suppress(BrokenPipeError):
                self._requests.write(ctypes.c_int(self._file.fileno()))
            self._stubs = self._receive().integers[0]
        except Fault as fault:
            raise Unavailable(f"{' '.join(command.words)} does not start: {fault}") from None
        self._map(_STRUCTS, STRUCT_BYTES)
        self._map(_HEAP, HEAP_BYTES)

    def _map(self, address: int, size: int, executable: bool = False) -> None:
        rights = _READ_WRITE | mmap.PROT_EXEC * executable
        if self._ask(_Request.MAP, address, size, rights).integers[0] != address:
            raise Fault(Outcome.CRASHED, f"the emulator cannot map {size} bytes", fatal=True)

    def _map_here(self, address: int, size: int, flags: int, guest_address: int) -> None:
        place = self._file.fileno(), guest_address - _ARENA
        if _mmap(address, size, _READ_WRITE, mmap.MAP_SHARED | flags, *place) != address:
            raise Unavailable(f"cannot share memory with qemu: {os.strerror(ctypes.get_errno())}")

    def _share(self, memory: Array) -> int:
        """The pages move into the file, and keep their address in this process."""
        address = self._next_tensor + GUARD_BYTES
        self._next_tensor = address + memory.size + GUARD_BYTES
        os.pwrite(self._file.fileno(), memory.data, address - _ARENA)
        self._map_here(memory.ctypes.data, memory.size, _MAP_FIXED, address)
        self._map(address, memory.size)
        return address

    def _unshare(self, shared: Sequence[tuple[Array, int]]) -> None:
        private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        for memory, _ in shared:
            _mmap(memory.ctypes.data, memory.size, _READ_WRITE, private, -1, 0)
        self._ask(_Request.UNMAP, _TENSORS, self._next_tensor - _TENSORS)
        self._file.truncate(_TENSORS - _ARENA)
        self._next_tensor = _TENSORS

    def _relocate(self, library: Library, base: int) -> None:
        super()._relocate(library, base)
        start = self._next_image
        jumps, code = (
            qemu_errata.detours(library, start - base) if self._needs_detours else ({}, b"")
        )
        for offset, jump in jumps.items():
            ctypes.c_uint32.from_address(base + offset).value = jump
        if code:
            ctypes.memmove(start, code, len(code))
            self._next_image += len(code) + -len(code) % mmap.PAGESIZE
            self._map(start, self._next_image - start, executable=True)

    def _function(self, name: str) -> int:
        if name in guest_imports.STREAMS:
            variable = _STRUCTS - ctypes.sizeof(Word) * (1 + guest_imports.STREAMS.index(name))
            Word.from_address(variable).value = Word.in_dll(libc, name).value
            return variable
        offsets = self._program.offsets
        if own := offsets.get(guest_imports.REPLACED.get(name, f"guest_{name}")):
            return self._stubs - offsets["stubs"] + own
        return self._stubs + self._stub_number(name) * _STUB_BYTES

    def _run(self, function: int, argument: int) -> None:
        reply = self._ask(_Request.CALL, function, argument)
        while reply.kind == _Kind.CALLED_STUB:
            name = self._imports[reply.stub]
            if name in guest_imports.FATAL:
                self._ask(_Request.ABANDON)
                raise self._with_line(Fault(Outcome.CRASHED, f"called {name}"), 0, reply.caller)
            result = guest_imports.forward(name, self._level.machine, reply.integers, reply.floats)
            reply = self._ask(_Request.RESUME, *[result] * 9)  # the first register of each kind
        if reply.kind == _Kind.LEFT_STREAMING:
            raise Fault(Outcome.CRASHED, "returned in streaming mode, without an smstop")
        if reply.kind == _Kind.SIGNALLED:
            number, address, pc, caller = reply.integers[:4]
            raise self._with_line(self._fault(number, address, pc), pc, caller)

    def _fault(self, number: int, address: int, pc: int) -> Fault:
        if number == signal.SIGSEGV:
            if name := self.undefined.near(address):
                raise UndefinedSymbol(name)
            if address == pc:
                return Fault(Outcome.CRASHED, f"jumped to address {pc:#x}, which holds no code")
            return self._stray_access(address, None)
        if number == signal.SIGILL and self._is_in_library(pc):
            return self._illegal(ctypes.c_uint32.from_address(pc).value)
        return Fault(Outcome.CRASHED, f"died of {signal.Signals(number).name}")

    def _illegal(self, instruction: int) -> Fault:
        if self._level.title == SME.title:
            # A trial that runs the instruction may store anywhere, so the worker ends after it.
            if self._runs(instruction, "smstart"):
                cause = "an SME instruction outside streaming mode, or with ZA off"
                return Fault(Outcome.CRASHED, f"ran {cause}", fatal=True)
            if self._runs(instruction, "smstop"):
                cause = "an instruction that is illegal in streaming mode"
                return Fault(Outcome.CRASHED, f"ran {cause}", fatal=True)
        if missing := missing_on_qemu(instruction, self._level, self.title):
            raise missing
        return Fault(Outcome.CRASHED, "ran into an illegal instruction")

    def _runs(self, instruction: int, mode: str) -> bool:
        """Whether the instruction is legal after `smstart` or `smstop`."""
        source = Source(f".globl trial\ntrial: {mode}\n.inst {instruction}\nbrk #0", "trial.S")
        library = Library(self._compiler.helper_library(source))
        self.load(library)
        reply = self._ask(_Request.CALL, self.address(library, "trial"))
        return reply.integers[0] != signal.SIGILL

    def _ask(self, request: _Request, *integers: int) -> _Reply:
        self._requests.write(_MESSAGE.pack(request, 0, *integers, *[0] * (17 - len(integers))))
        return self._receive()

    def _receive(self) -> _Reply:
        if len(data := self._replies.read(_MESSAGE.size)) != _MESSAGE.size:
            # The guest catches every signal, so this is no verdict on the kernel.
            message = f"{self.title} itself has failed, with status {self._process.wait()}"
            raise Fault(Outcome.UNAVAILABLE, message, fatal=True)
        words = _MESSAGE.unpack(data)
        return _Reply(words[0], words[1], words[2:10], words[10:18], words[18])


def _guest_program(level: Level, compiler: Compiler) -> Path:
    sources = tuple(Path(__file__).with_name(f"qemu_guest.{suffix}") for suffix in "cS")
    values = {
        "ARENA": _ARENA,
        "STACK": _STRUCTS - ctypes.sizeof(Word) * len(guest_imports.STREAMS),  # they lie above it
        "STACK_BYTES": _STACK_BYTES,
        "HEAP": _HEAP,
        "HEAP_BYTES": HEAP_BYTES,
        "STUBS": _STUBS,
        "HAS_SME": int(level.title == SME.title),
    }
    scalar = f"-march={_SCALAR_ARCHITECTURES[level.machine]}"
    options = (scalar, "-g0", "-ffreestanding", "-fno-math-errno", "-fno-jump-tables")
    defines = tuple((name, str(value)) for name, value in values.items())
    try:
        return built(compiler, Program(sources, defines, options=options))
    except BuildError as error:
        raise MissingCompiler(f"the emulator's program does not build: {error}") from None
