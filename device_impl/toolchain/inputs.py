"""The paths that a build has looked at and what it found there, be that a file or nothing."""

import hashlib
import os
import re
import stat
import time
from pathlib import Path
from typing import TypeAlias

import attrs

State: TypeAlias = tuple[str, str]
"""A stamp, which is quick to read, and a digest of the contents. Either is empty if it is not
to be used."""

_ABSENT, _FOLDER, _LISTING = "absent", "folder", "/."
_LARGEST_DIGESTED = 4 << 20  # compilers are larger, and are known by their stamps alone
_CLOCK_TICK_NS = 2 * 10**9  # two edits this close may leave the same times on a file
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_TOOLS = re.compile(r"-packages/(ziglang|unicorn|nvidia)/|^/usr/local/(cuda|nvidia)")
_SYSTEM = ("bin/", "sbin/", "etc/", "lib/", "lib64/", "libexec/", "include/", "share/")


@attrs.define
class Inputs:
    ignored: str = "/dev/null"
    """The folder of the build's own files."""
    states: dict[str, State] = attrs.field(factory=dict)
    complete: bool = True
    """False if the build may have read something else too, so that it must not be used again."""
    _stamps: dict[str, set[str]] = attrs.field(factory=dict)

    def note(self, path: str | Path) -> None:
        """Call this just before each look at a path, whether or not it exists."""
        path = str(path)
        if path.startswith((self.ignored, *_NO_FILES)) and not path.startswith("/dev/shm/"):
            return
        stamp = _stamp(path)
        self._stamps.setdefault(path, set()).add(stamp)
        if path not in self.states:
            self.states[path] = _state(path, stamp)

    def note_listing(self, folder: str) -> None:
        """Call this just before reading the names in a folder."""
        self.note(folder + _LISTING + _LISTING)

    def changed(self) -> list[str]:
        """The paths that were touched after they had been noted, even if they were put back."""
        return [
            path
            for path, stamps in self._stamps.items()
            if stamps != {_stamp(path)} or not _holds(path, *self.states[path])
        ]

    def are_current(self) -> bool:
        return all(_holds(path, *state) for path, state in self.states.items())

    def users_files(self) -> list[Path]:
        return [
            Path(path)
            for path, (stamp, _) in self.states.items()
            if not stamp.startswith((_ABSENT, _FOLDER)) and is_users(path)
        ]


def is_users(path: str) -> bool:
    """Whether a file is no part of the system, of zig, of unicorn or of CUDA."""
    plain = os.path.normpath(path).removeprefix("/usr").removeprefix("/")
    return not (_TOOLS.search(path) or plain.startswith(_SYSTEM))


def digest_of(path: str | Path) -> str:
    """Empty if the file cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""


def _stamp(path: str) -> str:
    """It holds the time of the inode's last change, which no program can set back."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would triple the time of a warm start)
    except OSError:
        return _ABSENT
    if stat.S_ISREG(status.st_mode):
        return f"{status.st_size} {status.st_ctime_ns} {status.st_mtime_ns} {status.st_ino}"
    return f"{_FOLDER} {status.st_ctime_ns}" if path.endswith(2 * _LISTING) else _FOLDER


def _state(path: str, stamp: str) -> State:
    if stamp.startswith((_ABSENT, _FOLDER)):
        return stamp, ""
    size, changed, *_ = map(int, stamp.split())
    if time.time_ns() - changed < _CLOCK_TICK_NS and (digest := digest_of(path)):
        return "", digest
    return stamp, digest_of(path) if size <= _LARGEST_DIGESTED else ""


def _holds(path: str, stamp: str, digest: str) -> bool:
    return _stamp(path) == stamp or (bool(digest) and digest_of(path) == digest)
