"""A process's C library, cores, memory and parent. The command line imports it, so it is light."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None, use_errno=True)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def xdist_workers() -> int:
    return int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))


def adopt_orphans() -> None:
    """Descendants whose parent ends become this process's children, not those of init."""
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    """It holds even if the parent is killed outright."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
