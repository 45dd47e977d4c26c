"""Ties a process to the one that started it."""

import signal

from kernelproof.device_impl.fences import libc

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """It holds even if the parent is killed outright."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
