"""Whether a check fits the machine's memory. If it did not, the system would kill some process."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kernelproof.case import Case
from kernelproof.device_impl.runtime.fences import Allocation, Role
from kernelproof.device_impl.runtime.processes import memory_bytes, xdist_workers
from kernelproof.errors import MissingFeature

# The checking process and the kernel's each hold the tensors, and the outputs come back as a copy.
_COPIES = {Role.INPUT: 2, Role.OUTPUT: 3}
_COPIES_OF_GAPS = 3  # they hold canaries, and comparing those takes up to two further copies


def bytes_to_check(case: Case) -> int:
    """Without the kernel's workspace, which is not known until it asks for it."""
    inputs = sum(spec.nbytes for index, spec in enumerate(case.inputs) if index != case.in_place)
    outputs = sum(spec.nbytes for spec in case.outputs)
    gaps = _COPIES_OF_GAPS * case.gap_bytes
    return _COPIES[Role.INPUT] * inputs + _COPIES[Role.OUTPUT] * outputs + gaps


def lack_of_memory(needed: int, memory: int) -> str | None:
    """In words. The other workers of a run may be checking cases that are as large."""
    workers = xdist_workers()
    if needed * workers <= memory:
        return None
    lack = f"needs over {needed / 1e9:.1f} GB of memory; the machine has {memory / 1e9:.1f}"
    if needed > memory:
        return lack
    return f"{lack} for {workers} workers, so run at most {memory // needed} with -n"


def require_workspace(more: int, allocations: Iterable[Allocation]) -> None:
    """In the kernel's process, before so many bytes are allocated beside the others."""
    needed = more + sum(_COPIES.get(a.role, 1) * a.memory.size for a in allocations)
    if lack := lack_of_memory(needed, memory_bytes()):
        raise MissingFeature(f"with its workspace it {lack}")


def workers_that_fit(cases: Iterable[Case]) -> int:
    """A case that is too large even for one worker does not count."""
    needs = (needed for needed in map(bytes_to_check, cases) if 0 < needed <= memory_bytes())
    return memory_bytes() // max(needs, default=1)


def kills_for_memory() -> int:
    """How many processes the system has killed so far because memory ran out."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
