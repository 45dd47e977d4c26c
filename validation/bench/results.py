"""What a benchmark finds."""

from collections.abc import Mapping
from typing import Any

import attrs

from kernelproof.outcomes import Outcome


@attrs.frozen(kw_only=True)
class Timing:
    """One kernel on one row. Times are medians, for one call."""

    name: str
    standard: bool
    """Whether the row is one of the standard ones, for which there are targets."""
    backend: str
    kernel: str
    device: str
    variant: str
    case: str
    seconds: float
    fastest_seconds: float
    spread: float
    disturbed: bool
    """Whether the threads of the kernel, the copy or a peer had to wait for cores."""
    bytes: int
    operations: int | None
    fits_cache: bool
    """Whether the row moves too little to be sure of timing the memory."""
    copy: str | None
    copy_bandwidth: float | None
    """In bytes a second, read and written."""
    missing_copies: Mapping[str, str]
    peers: Mapping[str, float]
    formulations: Mapping[str, str]
    missing_peers: Mapping[str, str]
    peers_held_to: str | None = None
    """The kernel's instruction set, where the host has a wider one."""
    unheld_peers: Mapping[str, str] = attrs.field(factory=dict)
    """The peers that may have used wider instructions all the same, each with the reason."""
    untimed_host_work: list[str]
    """The tensors that the adapter reads or writes on the host, outside the timed launches."""

    @property
    def bandwidth_share(self) -> float | None:
        return self.bytes / self.seconds / self.copy_bandwidth if self.copy_bandwidth else None

    @property
    def gflops(self) -> float | None:
        return self.operations / self.seconds / 1e9 if self.operations else None

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"bandwidth_share": self.bandwidth_share, "gflops": self.gflops}


@attrs.frozen
class Untimed:
    """Why a kernel was not timed on the row `name`. An empty name stands for all rows."""

    name: str
    backend: str
    kernel: str
    outcome: Outcome
    message: str
    replay: str = ""
