"""A process's share of the machine, and its tie to its parent. The command line imports this."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1


def cores() -> int:
    return len(os.sched_getaffinity(0))


def xdist_workers() -> int:
    return int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))


def die_with_parent() -> None:
    """It holds even if the parent is killed outright."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
