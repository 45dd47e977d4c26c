"""Loads native libraries so that each gets what it would get in a process of its own.

The system's loader takes any loaded library of the right name for the one that is asked for. Where
that would be another file, a library is loaded into a namespace of its own; see dlmopen(3).
"""

import ctypes
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.used_files import note_used
from kernelproof.device_impl.toolchain.elf import UNIQUE, Symbol, symbols_in
from kernelproof.device_impl.toolchain.inputs import is_users

Needed: TypeAlias = dict[str, Path | None]
"""The file that a fresh process loads for each name, if it finds one."""

MAIN_NAMESPACE, _NEW_NAMESPACE = 0, -1
# Kernels are linked against none of these, and find them in the process. The last needs the others.
_RUNTIMES = ("libm.so.6", "libgcc_s.so.1", "libstdc++.so.6")
_ASK_NAMESPACE = 1  # of dlinfo
_UNBUFFERED = 2
_STANDARD_NAME = re.compile(r"_Z(GV)?Z?N?K?(St|9__gnu)")
_process = ctypes.CDLL(None)
_process.dlsym.restype = ctypes.c_void_p


class _LinkMap(ctypes.Structure):
    """What the handle of a loaded library points to."""

    _fields_ = (("base", ctypes.c_size_t), ("path", ctypes.c_char_p))


class Loader:
    def __init__(self, dlmopen: Callable[[Path, int, int], int]) -> None:
        self._open = dlmopen
        self._handles: dict[Library, int] = {}
        self._in_main: set[Path] = set()
        self._namespaces: dict[frozenset[Path], int] = {}  # by the user's libraries in them
        self._owners: dict[tuple[int, str], Path] = {}
        for runtime in _RUNTIMES:
            with suppress(OSError):
                ctypes.CDLL(runtime, os.RTLD_GLOBAL)

    def load(self, root: Path, library: Library, needed: Needed, linked: Sequence[Path]) -> None:
        """`root` is the library or one that loads it. `linked` must be among the `needed`."""
        found = {path for path in needed.values() if path}
        for path in linked:
            if not any(map(path.samefile, found)):
                others = ", ".join(f"{name} as {needed[name] or 'nothing'}" for name in needed)
                raise BuildError(
                    f"{path} is not what the loader finds under its SONAME (it finds {others}); "
                    "give the file that name, and keep others of that name out of these folders"
                )
        users = [path for path in found - {library.path} if is_users(str(path))]
        note_used(users)
        namespace = self._namespace(library, needed, frozenset(path.resolve() for path in users))
        # The library's own dependencies come first, unless the user has asked for a replacement.
        own_first = 0 if os.environ.get("LD_PRELOAD") else os.RTLD_DEEPBIND
        self._open(root, namespace, os.RTLD_NOW | own_first)
        self._handles[library] = self._open(library.path, namespace, os.RTLD_NOW | os.RTLD_NOLOAD)

    def address(self, library: Library, symbol: str) -> int:
        handle = self._handles[library]
        if symbol in library.exported:  # the loader may pick one of several versions
            return _address(handle, symbol)
        return int(_LinkMap.from_address(handle).base + library.offsets[symbol])

    def _namespace(self, library: Library, needed: Needed, users: frozenset[Path]) -> int:
        is_taken = any(self._is_taken(name, path) for name, path in needed.items())
        namespace = self._namespaces.get(users) if is_taken else MAIN_NAMESPACE
        bound = _bound_once(library, {path: symbols_in(path, "SHT_DYNSYM") for path in users})
        if namespace is None or any(
            self._owners.get((namespace, name), path) != path for name, path in bound.items()
        ):
            namespace = self._namespaces[users] = self._new_namespace()
        self._owners |= {(namespace, name): path for name, path in bound.items()}
        if namespace == MAIN_NAMESPACE:
            self._in_main |= {library.path.resolve(), *users}
        return namespace

    def _is_taken(self, name: str, path: Path | None) -> bool:
        """Whether the name stands for another file already, and one of the two is the user's."""
        handle = _loaded(name)
        if handle is None:
            return False
        loaded = Path(os.fsdecode(_LinkMap.from_address(handle).path)).resolve()
        matters = loaded in self._in_main or (path is not None and is_users(str(path)))
        return matters and loaded != (path and path.resolve())

    def _new_namespace(self) -> int:
        """One with the run-time libraries alone. The first library in it serves all later ones."""
        handle = self._open(Path(_RUNTIMES[-1]), _NEW_NAMESPACE, os.RTLD_NOW)
        namespace = ctypes.c_long()
        _process.dlinfo(ctypes.c_void_p(handle), _ASK_NAMESPACE, ctypes.byref(namespace))
        stdout = ctypes.c_void_p.from_address(_address(handle, "stdout"))
        ctypes.CFUNCTYPE(None)(_address(handle, "setvbuf"))(stdout, None, _UNBUFFERED, None)
        return namespace.value


def requirements(library: Library) -> tuple[Needed, set[str]]:
    """The libraries that it needs, and the symbols that neither they nor the process define."""
    needed: Needed = {}
    undefined = library.imports()
    if library.needs_libraries():
        variables = os.environ | {"LC_ALL": "C", "PATH": f"{os.defpath}:{os.getenv('PATH')}"}
        listing = subprocess.run(["ldd", "-r", library.path], capture_output=True, env=variables)
        text = os.fsdecode(listing.stdout + listing.stderr)
        needed = dict.fromkeys(re.findall(r"\t(.*) => not found", text))
        for name, path in re.findall(r"^\t(?:(.*) => )?(/.*) \(0x\w+\)$", text, re.MULTILINE):
            needed[name or path] = Path(path)
        undefined = set(re.findall(r"^undefined symbol: ([^\s,]+)", text, re.MULTILINE))
    # An adapter may have loaded what is not found, as `import torch` does.
    handles = [None, *(_loaded(name) for name, path in needed.items() if path is None)]
    return needed, {name for name in undefined if not any(_address(h, name) for h in handles)}


def _bound_once(library: Library, users: dict[Path, list[Symbol]]) -> dict[str, Path]:
    """The symbols for which a namespace keeps its first definition, with the file that has each.

    gcc marks the statics of inline functions so. A dependency that calls back into the library
    also stays with the first that has loaded it.
    """
    own = library.path.resolve()
    bound = {
        symbol.name: path
        for path, symbols in (users | {own: library.dynamic}).items()
        for symbol in symbols
        if symbol.binding == UNIQUE and not _STANDARD_NAME.match(symbol.name)
    }
    imports = (s for symbols in users.values() for s in symbols if not s.is_defined)
    called_back = (s.name for s in imports if s.name in library.exported)
    return bound | dict.fromkeys(called_back, own)


def _loaded(name: str) -> int | None:
    with suppress(OSError):
        return ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    return None


def _address(handle: int | None, name: str) -> int:
    """0 if there is none. Without a handle, that of a symbol that every library may use."""
    return _process.dlsym(ctypes.c_void_p(handle), name.encode()) or 0
