"""A folder that one run is writing to."""

import contextlib
import fcntl
import os
from collections.abc import Sequence
from io import BufferedWriter
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report import stored
from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.stored import RunInfo, StoredResult, read_info

# In the order of moving, so that no report outlasts the results that it speaks of.
_FILES = (stored.PAGE, stored.JUNIT, stored.MARKDOWN, stored.RESULTS, stored.INFO)
_FIGURES = (stored.BENCHMARKS, stored.MUTATION)


_UNFINISHED = "Incomplete: the run was stopped as it began, or is still starting"


def mark_unfinished(folder: Path) -> None:
    """Stands in for a report until the code that writes one has been imported."""
    error = f'<testcase name="the run as a whole"><error message="{_UNFINISHED}"/></testcase>'
    contents = {
        stored.PAGE: f'<!doctype html><body style="color: #c22"><h1>{_UNFINISHED}</h1></body>',
        stored.MARKDOWN: f"# {_UNFINISHED}",
        stored.JUNIT: f'<testsuite name="kernelproof" tests="1" errors="1">{error}</testsuite>',
    }
    for name, text in contents.items():
        replace_file(folder / name, f"{text}\n".encode())


class RunFolder:
    """Holds a lock from creation to `close`. The system frees it if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._results: BufferedWriter | None = None
        path.mkdir(parents=True, exist_ok=True)
        self._lock = (path / ".lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            advice = "name another folder, or let runs share one with --history"
            raise UsageError(f"another run is writing to {path}; {advice}") from None

    def make_room(self, info: RunInfo) -> Path | None:
        """Move any other run to `earlier/`, and tell where it went."""
        if not any((self.path / name).exists() for name in _FILES):
            return None
        name = f"before-{info.id}"
        with contextlib.suppress(UsageError):
            name = Path(read_info(self.path).id).name
        if name == info.id:
            return None
        aside = self.path / "earlier" / name
        if aside.exists():
            aside = aside.with_name(f"{name}-before-{info.id}")
        aside.mkdir(parents=True)
        for file in (*_FIGURES, *_FILES):
            with contextlib.suppress(FileNotFoundError):
                (self.path / file).rename(aside / file)
        return aside

    def begin(self, info: RunInfo, entries: Sequence[StoredResult]) -> None:
        """Writing a resumed run's results afresh drops a line that was cut short."""
        replace_file(self.path / stored.RESULTS, b"".join(map(StoredResult.to_line, entries)))
        self._results = (self.path / stored.RESULTS).open("ab")
        self.describe(info)
        mark_unfinished(self.path)

    def append(self, line: bytes) -> None:
        assert self._results
        self._results.write(line)
        self._results.flush()

    def describe(self, info: RunInfo) -> None:
        if info.finished and self._results:
            os.fsync(self._results.fileno())
        replace_file(self.path / stored.INFO, info.to_text().encode())

    def close(self) -> None:
        if self._results:
            with contextlib.suppress(OSError):  # the failed write has been reported
                self._results.close()
        self._lock.close()
