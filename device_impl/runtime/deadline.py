"""Tells a worker that hangs from one that is slow, building or waiting for a core.

A clock cannot, since a busy machine slows a kernel down without limit. So a worker is charged only
for the time in which it runs or sleeps, which is what a clock would show on an idle machine.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import attrs

from kernelproof.device_impl.runtime.processes import cores
from kernelproof.device_impl.runtime.progress import Progress, show

_LONGEST_PAUSE = 0.1  # between two looks at a worker
_LEAST_LOOKS = 10
_BUILD_FACTOR, _LEAST_BUILD_SECONDS = 10, 60
_LONG_BUILD_SECONDS = 3
_SPARE_LAUNCHES, _MOST_LAUNCHES = 64, 1_000_000
# An adapter may build by itself, as torch.compile and torch's C++ extensions do.
_COMPILERS = ("cc1", "clang", "zig", "nvcc", "cicc", "ptxas", "ninja", "rustc")


class Hang(Exception):
    """A deadline has passed."""


@attrs.define
class _Activity:
    """Of a process and its descendants, at one moment."""

    cpu_seconds: float = 0.0
    runnable_threads: int = 0
    compiler: str = ""


class Deadline:
    """For one request. It starts anew with each launch, and stands still during a build.

    Only about as many launches count as the case has `elements`, so an endless series ends too.
    """

    def __init__(
        self, pid: Callable[[], int | None], progress: Progress, seconds: float, elements: int
    ) -> None:
        """`pid` gives the worker's process id, which is not known before it has started."""
        self.pause = min(_LONGEST_PAUSE, seconds / _LEAST_LOOKS)
        self._pid, self._progress, self._seconds = pid, progress, seconds
        self._first_launch = self._launches = progress.launches
        self._last_launch = self._launches + _SPARE_LAUNCHES + min(elements, _MOST_LAUNCHES)
        self._builds = progress.builds_begun
        self._running = self._building = 0.0
        self._last_look: tuple[float, _Activity] | None = None

    def look(self) -> None:
        """Call this after each `pause` without an answer. Raises `Hang`."""
        progress, activity = self._progress, _activity(self._pid())
        spent = self._spent(activity)
        if self._launches < min(progress.launches, self._last_launch):
            self._launches, self._running, self._building = progress.launches, 0, 0
        elif progress.builds_under_way or activity.compiler:
            self._charge_build(spent, activity.compiler)
        else:
            self._running += spent
        if self._running > self._seconds:
            launches = progress.launches - self._first_launch
            endless = f", and still launching after {launches:,} launches"
            raise Hang(
                f"no answer within {self._seconds:g} s"
                + endless * (progress.launches > self._last_launch)
            )

    def _charge_build(self, spent: float, compiler: str) -> None:
        progress = self._progress
        if self._builds != progress.builds_begun and progress.launches < self._last_launch:
            self._builds, self._building = progress.builds_begun, 0
        self._building += spent
        own = progress.builds_under_way
        name = progress.last_build.decode(errors="replace") if own else f"with {compiler}"
        if self._building > (limit := max(_BUILD_FACTOR * self._seconds, _LEAST_BUILD_SECONDS)):
            raise Hang(f"building {name} did not end within {limit:g} s")
        if self._building > _LONG_BUILD_SECONDS:
            show(f"building {name}, for {self._building:.0f} s so far")

    def _spent(self, now: _Activity) -> float:
        """The worker's own time since the last look. Its sleep is known by sampling."""
        last, self._last_look = self._last_look, (time.monotonic(), now)
        if last is None:
            return 0
        running = max(0, now.cpu_seconds - last[1].cpu_seconds)
        if now.runnable_threads:
            return running / min(now.runnable_threads, cores())
        # A longer gap means that this process, or the whole machine, was held up.
        gap = min(time.monotonic() - last[0], 2 * self.pause)
        return gap + min(running, gap)


def _activity(pid: int | None) -> _Activity:
    activity = _Activity()
    for process in _family(Path(f"/proc/{pid}")):
        with suppress(OSError):  # it has just ended
            name, fields = _status(process)
            # Its own time and that of the children that it has waited for, as user and system.
            activity.cpu_seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
            if name.startswith(_COMPILERS) and fields[0] != "Z":
                activity.compiler = name
            for thread in (process / "task").iterdir():
                with suppress(OSError):
                    activity.runnable_threads += _status(thread)[1][0] == "R"
    return activity


def _family(process: Path) -> Iterator[Path]:
    yield process
    with suppress(OSError):
        for thread in (process / "task").iterdir():
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from _family(Path("/proc", child))


def _status(task: Path) -> tuple[str, list[str]]:
    """Its name and the fields after it, of which the first is its state; see proc_pid_stat(5)."""
    head, _, tail = (task / "stat").read_text(errors="replace").rpartition(")")
    return head.partition("(")[2], tail.split()
