"""Loads and runs native libraries in the worker's own process."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from kernelproof.device_impl.backends.simd.building import built, built_alone
from kernelproof.device_impl.backends.simd.features import missing_on_host
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.processor import (
    STRUCT_ALIGNMENT,
    UndefinedSymbol,
    UndefinedSymbols,
)
from kernelproof.device_impl.runtime.driver import BuildError, Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.runtime.used_files import note_used
from kernelproof.device_impl.toolchain.compilers import Compiler
from kernelproof.device_impl.toolchain.elf import UNIQUE, symbols_in
from kernelproof.device_impl.toolchain.inputs import is_users
from kernelproof.outcomes import Outcome

# Kernels are linked against none of these, and find them in the process.
_RUNTIMES = ("libm.so.6", "libgcc_s.so.1", "libstdc++.so.6")
_MAIN_NAMESPACE, _NEW_NAMESPACE, _ASK_NAMESPACE = 0, -1, 1  # of dlmopen and dlinfo
_UNBUFFERED = 2
_STANDARD_NAME = re.compile(r"_Z(GV)?Z?N?K?(St|9__gnu)")
_process = ctypes.CDLL(None)
_process.dlsym.restype = ctypes.c_void_p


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


class _LinkMap(ctypes.Structure):
    """What the handle of a loaded library points to."""

    _fields_ = (("base", ctypes.c_size_t), ("path", ctypes.c_char_p))


class Host:
    def __init__(self, compiler: Compiler) -> None:
        self.undefined = UndefinedSymbols()
        self._compiler = compiler
        self._handles: dict[Library, int] = {}
        self._placed: list[Any] = []
        self._files: set[Path] = set()  # the user's libraries in the main namespace
        self._unique: dict[str, Path] = {}
        self._abandoned: Exception | None = None
        for runtime in _RUNTIMES:
            with contextlib.suppress(OSError):
                ctypes.CDLL(runtime, os.RTLD_GLOBAL)

    def load(self, library: Library, linked: Sequence[Path] = ()) -> None:
        root, needed, undefined = library.path, {}, library.imports()
        if library.needs_libraries():
            needed, undefined = _dependencies(root)
        if undefined := {name for name in undefined if not _symbol(None, name)}:
            root = self._defining(sorted(undefined), library)
            needed, _ = _dependencies(root)
        found = [path for path in needed.values() if path]
        users = [path for path in found if is_users(str(path))]
        note_used([path for path in users if path != library.path])
        for path in linked if root == library.path else (*linked, library.path):
            if not any(map(path.samefile, found)):
                others = ", ".join(f"{name} as {needed[name] or 'nothing'}" for name in needed)
                raise BuildError(
                    f"{path} is not what the loader finds under its SONAME (it finds {others}); "
                    "give the file that name, and keep others of that name out of these folders"
                )
        own = [library.path, *users]
        namespace = self._new_namespace() if self._clashes(needed, own) else _MAIN_NAMESPACE
        # The library's own dependencies come first, unless the user has asked for a replacement.
        flags = os.RTLD_NOW | (0 if os.environ.get("LD_PRELOAD") else os.RTLD_DEEPBIND)
        if namespace == _MAIN_NAMESPACE:
            self._files.update(path.resolve() for path in own)
        self._open(root, namespace, flags)
        self._handles[library] = self._open(library.path, namespace, os.RTLD_NOW | os.RTLD_NOLOAD)

    def address(self, library: Library, symbol: str) -> int:
        handle = self._handles[library]
        if symbol in library.exported:  # the loader may pick one of several versions
            return _symbol(handle, symbol)
        return int(_LinkMap.from_address(handle).base + library.offsets[symbol])

    def place(self, data: bytes) -> int:
        self._placed.append(ctypes.create_string_buffer(data, len(data) + STRUCT_ALIGNMENT))
        address = ctypes.addressof(self._placed[-1])
        return int(ctypes.memmove(address + -address % STRUCT_ALIGNMENT, data, len(data)))

    def call(self, block: int, allocations: Sequence[Allocation] = ()) -> Callable[[], None]:
        if self._abandoned:
            raise self._abandoned.with_traceback(None)
        self._core.prepare()
        call = partial(self._core.call, ctypes.c_void_p(block))

        def run() -> None:
            if call():
                raise self._stop()

        return run

    def release(self) -> None:
        self._placed.clear()

    @cached_property
    def _core(self) -> ctypes.CDLL:
        source = Source(Path(__file__).with_suffix(".c").read_text(), "host.c")
        core = ctypes.CDLL(str(built_alone(self._compiler, source)))
        core.call.restype = ctypes.c_bool
        self._state = _State.in_dll(core, "state")
        self._other_threads = _other_threads()
        return core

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

    def _defining(self, names: Sequence[str], library: Library) -> Path:
        """A library that loads this one, and gives it addresses for its undefined symbols."""
        lines = [f'.globl "{n}"\n.set "{n}", {self.undefined.address(n)}' for n in names]
        source = Source("\n".join([*lines, '.section .note.GNU-stack, ""']), "undefined.S")
        _ = self._core
        self._state.start, self._state.end = self.undefined.span()
        return built(self._compiler, Program((source, library.path)))

    def _clashes(self, needed: dict[str, Path | None], own: Sequence[Path]) -> bool:
        """Whether the loader would take something that is loaded already for part of this."""
        for name, path in needed.items():
            with contextlib.suppress(OSError):
                handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
                loaded = Path(os.fsdecode(_LinkMap.from_address(handle).path)).resolve()
                if path is None or not is_users(str(path)):
                    if loaded in self._files and loaded != (path and path.resolve()):
                        return True
                elif loaded != path.resolve():
                    return True
        # gcc marks the statics of inline functions so that a process has just one of each name.
        unique = {
            symbol.name: path.resolve()
            for path in own
            for symbol in symbols_in(path, "SHT_DYNSYM")
            if symbol.binding == UNIQUE and not _STANDARD_NAME.match(symbol.name)
        }
        if any(self._unique.get(name, path) != path for name, path in unique.items()):
            return True
        self._unique |= unique
        return False

    def _new_namespace(self) -> int:
        """One with the run-time libraries alone. The first library in it serves all later ones."""
        handle = self._open(Path(_RUNTIMES[-1]), _NEW_NAMESPACE, os.RTLD_NOW)
        namespace = ctypes.c_long()
        _process.dlinfo(ctypes.c_void_p(handle), _ASK_NAMESPACE, ctypes.byref(namespace))
        stdout = ctypes.c_void_p.from_address(_symbol(handle, "stdout"))
        ctypes.CFUNCTYPE(None)(_symbol(handle, "setvbuf"))(stdout, None, _UNBUFFERED, None)
        return namespace.value

    def _open(self, path: Path, namespace: int, flags: int) -> int:
        function = ctypes.cast(self._core.load, ctypes.c_void_p)
        loading = _Loading(function, os.fsencode(path), namespace, flags)
        self.call(ctypes.addressof(loading))()
        if loading.handle:
            return int(loading.handle)
        message = os.fsdecode(loading.error or b"it does not load").removeprefix(f"{path}: ")
        if namespace != _MAIN_NAMESPACE:
            message += "; it is loaded apart, as the process has another library of the same name"
        raise BuildError(message)


def _symbol(handle: int | None, name: str) -> int:
    """0 if there is none. Without a handle, one that every library may use."""
    return _process.dlsym(ctypes.c_void_p(handle), name.encode()) or 0


def _dependencies(library: Path) -> tuple[dict[str, Path | None], set[str]]:
    """The file that a fresh process loads for each name, and the symbols that none defines."""
    variables = os.environ | {"LC_ALL": "C", "PATH": os.defpath}
    listing = subprocess.run(["ldd", "-r", library], capture_output=True, env=variables)
    text = os.fsdecode(listing.stdout + listing.stderr)
    needed: dict[str, Path | None] = dict.fromkeys(re.findall(r"\t(.*) => not found", text))
    for name, path in re.findall(r"^\t(?:(.*) => )?(/.*) \(0x\w+\)$", text, re.MULTILINE):
        needed[name or path] = Path(path)
    return needed, set(re.findall(r"^undefined symbol: ([^\s,]+)", text, re.MULTILINE))


def _other_threads() -> int:
    """The number of threads that Python has not started."""
    return len(list(Path("/proc/self/task").iterdir())) - threading.active_count()
