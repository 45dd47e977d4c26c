"""The files that a worker's kernel has used, so that a run can tell when one of them changes.

The worker writes a line to a log for each, at once, since a crash may come at any time.
"""

import hashlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from kernelproof.device_impl.runtime.users_modules import SITE_PACKAGES, is_users

PACKAGE = "package"
"""Stands in place of a fingerprint where the name is that of an installed package."""
ABSENT = "absent"
"""Stands there where a compiler looked for a header in vain, and would take a new one."""
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/", "/lib", "/bin/", "/usr/bin/", "/usr/lib")
_SHARED_DATA = ("/usr/share/", "/usr/local/nvidia/")
_CACHE_VARIABLES = ("KERNELPROOF_CACHE", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
_LARGEST_READ = 1 << 26  # a larger file is known by its size and its start


def fingerprint(file: str | Path) -> str | None:
    with suppress(OSError):
        if Path(file).is_file():
            with Path(file).open("rb") as opened:
                rest = max(0, os.fstat(opened.fileno()).st_size - _LARGEST_READ)
                digest = hashlib.sha256(opened.read(_LARGEST_READ)).hexdigest()[:12]
                return f"{digest}+{rest}" if rest else digest
    return None


class _Log:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._seen = set(_mapped_files())
        self._started = time.time_ns()
        caches = [platformdirs.user_cache_dir(), os.path.expanduser("~/.triton")]  # noqa: PTH111
        caches.append(f"{tempfile.gettempdir()}/kernelproof-{os.getuid()}")
        caches += filter(None, [sys.pycache_prefix, *map(os.environ.get, _CACHE_VARIABLES)])
        self._foreign = (*_SYSTEM, *_SHARED_DATA, *(f"{Path(c).absolute()}/" for c in caches))
        self.may_have_new_libraries = False

    def note(self, file: str) -> None:
        if file not in self._seen:
            self._seen.add(file)
            if digest := fingerprint(file):
                self._write(file, digest)

    def note_absent(self, file: str) -> None:
        if file not in self._seen and is_users(file) and not file.startswith(self._foreign):
            self._seen.add(file)
            self._write(file, ABSENT)

    def note_if_users(self, file: str) -> None:
        """What was written after the worker began is the kernel's own product, not its source."""
        if file not in self._seen and is_users(file) and not file.startswith(self._foreign):
            with suppress(OSError):
                if Path(file).stat().st_ctime_ns < self._started and not file.endswith(".pyc"):
                    self.note(file)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note_names(arguments[:1] if not arguments[2] & os.O_ACCMODE else ())
        elif event == "exec":
            self._note_module(getattr(arguments[0], "co_filename", ""))
        elif event in ("ctypes.dlopen", "import"):
            self.may_have_new_libraries = True
        elif event == "subprocess.Popen":
            words = [word for argument in arguments[1] for word in os.fsdecode(argument).split()]
            self._note_names(Path(arguments[2] or "", word) for word in [*arguments[1], *words])

    def _note_names(self, names: Iterable[Any]) -> None:
        for name in names:
            if isinstance(name, str | os.PathLike):
                self.note_if_users(os.path.abspath(name))  # noqa: PTH100

    def _note_module(self, file: str) -> None:
        if is_users(file):
            self.note_if_users(file)
        for folder in SITE_PACKAGES:
            package = file.removeprefix(folder).partition("/")[0].removesuffix(".py")
            if file.startswith(folder) and package not in self._seen:
                self._seen.add(package)
                self._write(package, PACKAGE)

    def _write(self, name: str, digest: str) -> None:
        os.write(self._descriptor, f"{json.dumps([name, digest])}\n".encode())


_log: _Log | None = None


def open_log(descriptor: int) -> None:
    global _log
    _log = _Log(descriptor)


def watch() -> None:
    """From now on, note what Python code imports, opens, loads or hands to another program."""
    assert _log
    sys.addaudithook(_log.audit)


def note_used(files: Iterable[Path]) -> None:
    """Drivers call this with every file that a build read, also when the build was cached."""
    if _log:
        for file in files:
            _log.note(os.path.abspath(file))  # noqa: PTH100


def note_absent(paths: Iterable[Path]) -> None:
    """Those of them that are no file, since a file there would change what the kernel is."""
    for path in paths:
        if _log and not os.path.isfile(path):  # noqa: PTH113
            _log.note_absent(os.path.abspath(path))  # noqa: PTH100


def first_file(paths: Iterable[Path]) -> Path | None:
    """The first that exists. Those before it are noted, since a file there would take its place."""
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 (pathlib raises for a name that is too long)
            return path
        if _log:
            _log.note_absent(os.path.abspath(path))  # noqa: PTH100
    return None


def note_libraries() -> None:
    """Those that the dynamic loader has brought in, as another library's dependency too."""
    if _log and _log.may_have_new_libraries:
        _log.may_have_new_libraries = False
        for file in _mapped_files():
            _log.note_if_users(file)


def _mapped_files() -> Iterator[str]:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        yield from line.split(maxsplit=5)[5:]
