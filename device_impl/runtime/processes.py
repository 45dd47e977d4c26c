"""A process's C library, processor, memory and parent.

The command line imports this, so it imports nothing heavy.
"""

import ctypes
import os
import platform
import re
import signal
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

_CLOSE_ON_EXEC = 1
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

libc = ctypes.CDLL(None, use_errno=True)
in_worker = False


def cores() -> int:
    return len(os.sched_getaffinity(0))


@cache
def _cpu_info(*fields: str) -> str:
    pattern = rf"^(?:{'|'.join(fields)})\s*:\s*(.*)$"
    found = re.search(pattern, Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def host_name() -> str:
    return _cpu_info("model name") or platform.machine()


def host_features() -> frozenset[str]:
    return frozenset(_cpu_info("flags", "Features").split())


@cache
def memory_bytes() -> int:
    """The machine's, or the container's if that is less."""
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            amounts.append(int(Path(file).read_text()))
    return min(amounts)


def memory_file() -> IO[bytes]:
    """Python's own `memfd_create` is missing from conda's builds."""
    return os.fdopen(libc.memfd_create(b"kernelproof", _CLOSE_ON_EXEC), "r+b", buffering=0)


def own_cores() -> int:
    """This process's share, beside the run's other workers."""
    return max(1, cores() // xdist_workers())


def xdist_workers() -> int:
    return int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))


def adopt_orphans() -> None:
    """Descendants whose parent ends become this process's children, not those of init."""
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    """It holds even if the parent is killed outright."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
