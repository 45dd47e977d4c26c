"""What a worker is doing, in a page that its client reads, and the lines that tell users."""

import ctypes
import mmap
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_NAME_BYTES = 200
_SECONDS_BETWEEN_LINES = 10


class Progress(ctypes.Structure):
    _fields_ = (
        ("launches", ctypes.c_uint64),
        ("builds_begun", ctypes.c_uint64),
        ("builds_under_way", ctypes.c_int64),
        ("last_build", ctypes.c_char * _NAME_BYTES),
    )

    @classmethod
    def in_file(cls, descriptor: int) -> "Progress":
        return cls.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(cls)))


_own = Progress()
_next_line = time.monotonic() + _SECONDS_BETWEEN_LINES


def share(descriptor: int) -> None:
    """In a worker: from now on the client sees its progress."""
    global _own
    _own = Progress.in_file(descriptor)


def note_launch() -> None:
    """Starts the run's deadline anew."""
    _own.launches += 1


@contextmanager
def building(name: str) -> Iterator[None]:
    """The time in here counts against the deadline of a build, and not that of the run."""
    _own.last_build = name.encode(errors="replace")[: _NAME_BYTES - 1]
    _own.builds_begun += 1
    _own.builds_under_way += 1
    try:
        yield
    finally:
        _own.builds_under_way -= 1


@contextmanager
def awaiting_launches() -> Iterator[None]:
    """Inside a build: the time in here is that of earlier launches, and counts as theirs."""
    under_way, _own.builds_under_way = _own.builds_under_way, 0
    try:
        yield
    finally:
        _own.builds_under_way = under_way


def show(line: str) -> None:
    """In a client: prints at most one line in several seconds, and none in a short run."""
    global _next_line
    if time.monotonic() > _next_line:
        _next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        print(line, file=sys.stderr, flush=True)
