"""Follows the log of the compute-sanitizer under which this worker runs."""

import os
from collections.abc import Iterable
from pathlib import Path

from kernelproof.device_impl.backends.cuda.memory import Copy
from kernelproof.device_impl.backends.cuda.reports import Region, entries_in, first_fault
from kernelproof.device_impl.backends.cuda.tool import LOG_VARIABLE, MOST_REPORTS, VERSION_VARIABLE
from kernelproof.errors import MissingFeature, Unavailable


class Sanitizer:
    def __init__(self, tool: str) -> None:
        if LOG_VARIABLE not in os.environ:
            raise Unavailable("needs compute-sanitizer: `pip install 'kernelproof[cuda]'`")
        self.version = f"{tool} {os.environ[VERSION_VARIABLE]}"
        self._log = Path(os.environ[LOG_VARIABLE])
        self._seen = self._reports = 0
        self.check(())  # it may have refused the GPU
        # Otherwise it would be silent, and every kernel would pass.
        if "libsanitizer-collection" not in Path("/proc/self/maps").read_text(errors="replace"):
            raise Unavailable("compute-sanitizer has not attached itself to the worker")

    def check(self, copies: Iterable[Copy]) -> None:
        """Raise the first report. The tool has printed it by the time that its launch is over."""
        with self._log.open("rb") as log:
            log.seek(self._seen)
            entries, self._seen = entries_in(log.read().decode(errors="replace")), log.tell()
        if entries and (fault := first_fault(entries, {c.address: _region(c) for c in copies})):
            raise fault
        self._reports += len(entries)
        if self._reports >= MOST_REPORTS:
            raise MissingFeature("compute-sanitizer has spent its reports on libraries' kernels")


def _region(copy: Copy) -> Region:
    return Region(copy.size, copy.allocation.breach(copy.allocation.address + copy.window.start))
