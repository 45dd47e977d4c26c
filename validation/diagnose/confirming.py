"""Finds out what a failure needs in order to happen again in a new process."""

import time
from collections.abc import Callable, Sequence

from kernelproof.case import Case

_SECONDS = 10  # for leaving out the earlier cases that play no part


def needed_history(
    history: Sequence[Case], fails_after: Callable[[Sequence[Case]], bool]
) -> Sequence[Case] | None:
    """The few earlier cases after which a new worker fails too; None if no choice is reliable."""
    if not history or fails_after([]):
        return []
    length = 1
    while not fails_after(history[-length:]):
        if length >= len(history):
            return None
        length *= 8
    needed = _fewest(list(history[-length:]), fails_after)
    # A race that strikes now and then would otherwise be put down to these cases.
    return needed if fails_after(needed) and not fails_after([]) else None


def _fewest(cases: list[Case], fails_after: Callable[[Sequence[Case]], bool]) -> list[Case]:
    deadline, chunk = time.monotonic() + _SECONDS, len(cases)
    while chunk > 1 and len(cases) > 1:
        chunk, start = (chunk + 1) // 2, 0
        while start < len(cases) and time.monotonic() < deadline:
            rest = cases[:start] + cases[start + chunk :]
            if rest and fails_after(rest):
                cases = rest
            else:
                start += chunk
    return cases
