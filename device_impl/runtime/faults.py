"""What ends a kernel's run early, as data. It becomes words only when it is printed."""

import linecache
import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

from kernelproof.outcomes import Outcome


@attrs.frozen
class Breach:
    """An access outside a tensor's elements."""

    tensor: str
    of_input: bool
    offset: int
    """In bytes from the lowest element."""
    extent: int
    """The bytes from the lowest element to the end of the highest."""
    access: Literal["read", "write"] | None = None
    """None where the device does not tell."""
    written_bytes: int = 0
    expression: str = ""
    """The access in the kernel's source, where the device tells."""
    exact: bool = True
    """False if the device tells only the side, so that `offset` is the nearest that it can be."""

    @property
    def side(self) -> Literal["before", "after", "between"]:
        return "before" if self.offset < 0 else "after" if self.offset >= self.extent else "between"

    def __str__(self) -> str:
        side = {
            "before": "before its start",
            "after": f"past its end ({self.extent} bytes)",
            "between": "in a gap between its elements",
        }[self.side]
        if not self.exact:
            return f"accessed {self.tensor} {side}; --sanitize names the line"
        place = f"byte offset {self.offset} of {self.tensor}, {side}"
        if self.written_bytes:
            return f"wrote {self.written_bytes} bytes outside a tensor; the first is at {place}"
        if self.expression:
            return f"{self.expression}, at {place}"
        verb = {"read": "read", "write": "wrote", None: "accessed"}[self.access]
        return f"{verb} {place}"


class Fault(Exception):
    """Ends a run with a failing outcome. After a `fatal` one the worker is replaced."""

    breach: Breach | None = None

    def __init__(self, outcome: Outcome, message: str, fatal: bool = False) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.fatal = fatal

    @property
    def origin(self) -> str:
        """What tells one mistake in an adapter or a source from another, whatever the case."""
        return ""


class OutOfBounds(Fault):
    def __init__(self, breach: Breach, fatal: bool = False) -> None:
        super().__init__(Outcome.OUT_OF_BOUNDS, str(breach), fatal)
        self.breach = breach


class Place(NamedTuple):
    """A line of a kernel's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {linecache.getline(*self).strip()}".rstrip(": ")


class Sanitized(Fault):
    """What a device's own checker has reported, with the lines that it names."""

    def __init__(
        self,
        outcome: Outcome,
        headline: str,
        places: Sequence[Place],
        breach: Breach | None = None,
        fatal: bool = False,
    ) -> None:
        self._places = list(dict.fromkeys(places))
        super().__init__(outcome, "\n  ".join([headline, *map(str, self._places)]), fatal)
        self.breach = breach

    @property
    def origin(self) -> str:
        """Either of the two accesses of a race may be reported first."""
        return ", ".join(f"{Path(file).name}:{line}" for file, line in sorted(self._places))


class BuildError(Fault):
    def __init__(self, log: str) -> None:
        super().__init__(Outcome.BUILD_FAILED, log.strip())

    @property
    def origin(self) -> str:
        return next(iter(re.findall(r"(?i)error:.*", str(self))), "")  # from the compiler's log


class AdapterError(Fault):
    def __init__(self, message: str) -> None:
        super().__init__(Outcome.ADAPTER_ERROR, message)

    @property
    def origin(self) -> str:
        error = self.__cause__ or self
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        return f"{type(error).__name__} at {Path(frame.f_code.co_filename).name}:{line}"
