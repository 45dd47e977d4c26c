"""What ends a kernel's run early, as data. It becomes words only when it is printed."""

import re
import traceback
from pathlib import Path
from typing import Literal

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

    @property
    def side(self) -> Literal["before", "after", "between"]:
        return "before" if self.offset < 0 else "after" if self.offset >= self.extent else "between"

    def __str__(self) -> str:
        side = {
            "before": "before its start",
            "after": f"past its end ({self.extent} bytes)",
            "between": "in a gap between its elements",
        }[self.side]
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
