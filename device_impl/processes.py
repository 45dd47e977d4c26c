"""A process's C library, cores and parent. The command line imports this, so it stays light."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None, use_errno=True)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def xdist_workers() -> int:
    return int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))


def die_with_parent() -> None:
    """It holds even if the parent is killed outright."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
