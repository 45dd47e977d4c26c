"""Reads what compute-sanitizer prints."""

import re
from collections.abc import Mapping

import attrs

from kernelproof.device_impl.backends.cuda.tool import LIBRARY_KERNELS
from kernelproof.device_impl.runtime.faults import Breach, Fault, Place, Sanitized
from kernelproof.device_impl.toolchain.inputs import is_users
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome

_PREFIX = "========= "
_FRAME = re.compile(r"(?:\bat|Device Frame:) (.*?)\+0x[0-9a-f]+(?: in (.+?):(\d+)\b)?")
_ADDRESS = re.compile(r"(?:Address|Access to|Access at) (0x[0-9a-f]+)")
_NEAREST = re.compile(r"nearest allocation at (0x[0-9a-f]+)")
_OWN_FAILURE = re.compile(r"(?i)error|fatal|internal sanitizer error")
_MOST_PLACES = 4


@attrs.frozen
class Region:
    """The memory of a tensor on the GPU."""

    size: int
    start: Breach
    """What an access to its first byte would be."""


def entries_in(log: str) -> list[str]:
    """Each begins with a line that is not indented."""
    lines = [line.removeprefix(_PREFIX) for line in log.splitlines() if line.startswith(_PREFIX)]
    return list(filter(str.strip, re.split(r"\n(?=\S)", "\n".join(lines))))


def first_fault(entries: list[str], tensors: Mapping[int, Region]) -> Fault | None:
    """`tensors` are by their addresses. Raises `Unavailable` where the tool itself has failed."""
    for entry in entries:
        if not _FRAME.search(entry):
            if _OWN_FAILURE.match(entry):
                raise Unavailable(f"compute-sanitizer says: {entry.strip()}")
        elif not _is_doubtful(entry, tensors):
            return _fault(entry, tensors)
    return None


def _is_doubtful(entry: str, tensors: Mapping[int, Region]) -> bool:
    """initcheck misses the writes with which cuDNN fills its own results."""
    if not entry.startswith("Uninitialized"):
        return False
    function, file, _ = _FRAME.findall(entry)[-1]
    if not file and re.search(LIBRARY_KERNELS, function):
        return True
    return "__global__" in entry and _access(entry, tensors) is None


def _fault(entry: str, tensors: Mapping[int, Region]) -> Fault:
    headline, breach = entry.partition("\n")[0].rstrip("."), None
    if "Race reported" in headline:
        outcome = Outcome.RACE
        first, *others = re.findall(r"(read|write) access at", entry.lower())
        second = " or ".join(dict.fromkeys(others))
        headline = f"a {first} and a {second} of shared memory have no barrier between them"
    elif headline.startswith("Barrier error"):
        outcome = Outcome.RACE
    elif headline.startswith("Uninitialized"):
        outcome = Outcome.UNINITIALIZED
        if read := _access(entry, tensors):
            headline = f"read byte offset {read.offset} of {read.tensor}, which nothing had written"
    elif "out of bounds" in entry:
        outcome = Outcome.OUT_OF_BOUNDS
        if breach := _access(entry, tensors):
            if breach.side == "between":  # a vector that begins inside and ends outside
                breach = attrs.evolve(breach, offset=breach.extent)
            headline = str(breach)
        else:
            headline += " is out of bounds"
    else:
        outcome = Outcome.CRASHED
        headline += " is misaligned" * ("misaligned" in entry)
    frames = _FRAME.findall(entry)
    places = [Place(file, int(line)) for _, file, line in frames if file and is_users(file)]
    if not places:
        headline += f", in {frames[-1][0]}, which was built without -lineinfo"
    return Sanitized(outcome, headline, places[:_MOST_PLACES], breach, fatal=True)


def _access(entry: str, tensors: Mapping[int, Region]) -> Breach | None:
    """The entry's address as an offset in a tensor, unless it is about other memory."""
    address, nearest = (
        int(found[1], 16) if (found := pattern.search(entry)) else None
        for pattern in (_ADDRESS, _NEAREST)
    )
    for start, region in tensors.items():
        if address is not None and (start == nearest or 0 <= address - start < region.size):
            return attrs.evolve(
                region.start,
                offset=region.start.offset + address - start,
                access="read" if " read " in entry.partition("\n")[0] else "write",
            )
    return None
