"""What a benchmark is asked to do, beyond the choice of kernels. The command line imports this."""

import math
from dataclasses import dataclass, field

from kernelproof.device_impl.runtime.processes import cores
from kernelproof.errors import UsageError

_LEAST_ROUNDS = 2  # a spread needs two samples
_MOST_MEGABYTES = 16_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    rows: tuple[str, ...] = ()
    """Patterns for the rows' names."""
    cases: tuple[str, ...] = ()
    """Case ids that replace the standard rows."""
    peers: bool = True
    threads: int = field(default_factory=cores)
    rounds: int = 9
    megabytes: float | None = None
    seed: int = 0
    timeout: float = 120.0

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= cores():
            raise UsageError(f"threads must be 1 to the {cores()} cores here, not {self.threads}")
        if self.rounds < _LEAST_ROUNDS:
            raise UsageError(f"rounds must be at least {_LEAST_ROUNDS}, not {self.rounds}")
        if self.megabytes is not None and not 1 <= self.megabytes <= _MOST_MEGABYTES:
            raise UsageError(f"megabytes must be 1 to {_MOST_MEGABYTES}, not {self.megabytes:g}")
        if not 0 < self.timeout < math.inf:
            raise UsageError(f"timeout must be a positive number of seconds, not {self.timeout}")
