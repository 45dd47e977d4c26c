"""Shares the seconds of `--budget` between the kernels. What one leaves goes to those after it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kernelproof.device_impl.runtime.processes import xdist_workers


class Clock:
    def __init__(self, budget: float | None) -> None:
        self.reason = f"beyond the budget of {budget or 0:g} s"
        self.started: float | None = None
        """The `time.time()` from which the budget counts; by default that of the first turn."""
        self._budget = budget or math.inf
        self._end_of_turn = math.inf
        self._turns_taken = 0
        self.owes_a_case = False
        """Each kernel meets one however late it is, so that none goes unchecked."""

    @contextmanager
    def turn(self, turns: int) -> Iterator[None]:
        """One of so many in the whole run."""
        self.started = self.started or time.time()
        seconds = self.started + self._budget - time.time()
        sharing = max(1, math.ceil(turns / xdist_workers()) - self._turns_taken)
        self._end_of_turn = time.monotonic() + seconds / sharing
        self.owes_a_case = True
        self._turns_taken += 1
        try:
            yield
        finally:
            self._end_of_turn = math.inf

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._end_of_turn
