"""The files that the kernel in this worker has used, so that a run can tell when one changes."""

from collections.abc import Iterable
from pathlib import Path

from kernelproof.device_impl.runtime import edits


def note_used(files: Iterable[Path]) -> None:
    """Drivers call this with every file that a build read, also when the build was cached."""
    edits.watch(files)
