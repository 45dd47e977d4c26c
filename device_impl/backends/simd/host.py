"""Runs native libraries in the worker's own process."""

import ctypes
import mmap
import os
import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kernelproof.device_impl.backends.simd.building import built
from kernelproof.device_impl.backends.simd.features import missing_on_host
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.loader import MAIN_NAMESPACE, Loader, requirements
from kernelproof.device_impl.backends.simd.trampolines import STRUCT_ALIGNMENT
from kernelproof.device_impl.backends.simd.undefined import UndefinedSymbol, UndefinedSymbols
from kernelproof.device_impl.runtime.faults import BuildError, Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.toolchain.compiler import Compiler
from kernelproof.errors import MissingCompiler
from kernelproof.outcomes import Outcome

_process = ctypes.CDLL(None)
_ROOM_BYTES = 1 << 20  # for the structs of a run; more is added if need be


class _State(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in ("start", "end", "signal", "address"))


class _Loading(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_void_p),
        ("path", ctypes.c_char_p),
        ("namespace", ctypes.c_long),
        ("flags", ctypes.c_long),
        ("handle", ctypes.c_void_p),
        ("error", ctypes.c_char_p),
    )


class _Room:
    """Pages that are handed out from the start on."""

    def __init__(self, length: int) -> None:
        self.memory = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.used = 0


class Host:
    """Loads and calls may raise a `Fault`, `MissingFeature` or `UndefinedSymbol`."""

    def __init__(self, compiler: Compiler) -> None:
        self.undefined = UndefinedSymbols()
        self._compiler = compiler
        self._loader = Loader(self._open)
        self._rooms = [_Room(_ROOM_BYTES)]
        self._abandoned: Exception | None = None
        source = Source(Path(__file__).with_suffix(".c").read_text(), "host.c")
        try:
            self._core = ctypes.CDLL(str(compiler.helper_library(source)))
        except (BuildError, OSError) as error:
            raise MissingCompiler(f"{compiler.version} cannot build host.c: {error}") from None
        self._core.call.restype = ctypes.c_bool
        self._state = _State.in_dll(self._core, "state")
        self._other_threads = _other_threads()

    def load(self, library: Library, linked: Sequence[Path] = ()) -> None:
        """Make its functions callable. It was `linked` with these shared libraries."""
        root, (needed, undefined) = library.path, requirements(library)
        if undefined:
            parent = self._defining(sorted(undefined), library)
            root, (needed, _) = parent.path, requirements(parent)
            linked = (*linked, library.path)
        self._loader.load(root, library, needed, linked)

    def address(self, library: Library, symbol: str) -> int:
        return self._loader.address(library, symbol)

    def place(self, data: bytes) -> int:
        """The address of a copy that lasts until `release`."""
        data += bytes(STRUCT_ALIGNMENT - len(data) % STRUCT_ALIGNMENT)
        if self._rooms[-1].used + len(data) > len(self._rooms[-1].memory):
            self._rooms.append(_Room(len(data) + _ROOM_BYTES))
        room = self._rooms[-1]
        start, room.used = room.used, room.used + len(data)
        room.memory[start : room.used] = data
        return room.address + start

    def pointer(self, allocation: Allocation, address: int) -> int:
        """What the kernel is given for an address in this allocation, which it may then use."""
        return address

    def call(self, block: int) -> Callable[[], None]:
        """The call of a trampoline, ready to be made."""
        if self._abandoned:
            raise self._abandoned.with_traceback(None)
        self._core.prepare()
        call = partial(self._core.call, ctypes.c_void_p(block))

        def run() -> None:
            if call():
                raise self._stop()

        return run

    def release(self) -> None:
        del self._rooms[1:]
        self._rooms[0].used = 0

    def _stop(self) -> Exception:
        stop: Exception | None
        if self._state.signal == signal.SIGSEGV:
            stop = UndefinedSymbol(str(self.undefined.near(self._state.address)))
        else:
            is_code = _process.dladdr(ctypes.c_void_p(self._state.address), (ctypes.c_void_p * 4)())
            stop = missing_on_host(self._state.address) if is_code else None
        if stop and _other_threads() > self._other_threads:
            self._abandoned = stop  # the kernel's thread pool is stuck, so a next call would hang
        return stop or Fault(Outcome.CRASHED, "died of SIGILL", fatal=True)

    def _defining(self, names: Sequence[str], library: Library) -> Library:
        """A library that loads this one, and gives it addresses for its undefined symbols."""
        lines = [f'.globl "{n}"\n.set "{n}", {self.undefined.address(n)}' for n in names]
        source = Source("\n".join([*lines, '.section .note.GNU-stack, ""']), "undefined.S")
        self._state.start, self._state.end = self.undefined.span()
        return Library(built(self._compiler, Program((source, library.path))))

    def _open(self, path: Path, namespace: int, flags: int) -> int:
        function = ctypes.cast(self._core.load, ctypes.c_void_p)
        loading = _Loading(function, os.fsencode(path), namespace, flags)
        self.call(ctypes.addressof(loading))()
        if loading.handle:
            return int(loading.handle)
        message = os.fsdecode(loading.error or b"it does not load").removeprefix(f"{path}: ")
        if namespace != MAIN_NAMESPACE:
            message += "; it is loaded apart, as the process has another library of the same name"
        raise BuildError(message)


def _other_threads() -> int:
    """The number of threads that Python has not started."""
    return len(list(Path("/proc/self/task").iterdir())) - threading.active_count()
