"""What a worker sees of a kernel's code while it runs."""

from collections import Counter
from typing import NamedTuple

import attrs

from kernelproof.device_impl.runtime.launch import Program

SHORT_LIMITS = (1 << 15, 1 << 16)
"""Constants of any code that names a 16-bit type, since an index in it overflows there."""


class Branch(NamedTuple):
    """A stretch of code that is entered only at its start."""

    file: str
    lines: tuple[int, ...]
    place: tuple[int, ...]
    """Tells it from others on these lines."""


@attrs.define
class Seen:
    branches: set[Branch] = attrs.field(factory=set)
    """Those of the functions that were called. Others may belong to another kernel."""
    reached: set[Branch] = attrs.field(factory=set)
    repeated: set[Branch] = attrs.field(factory=set)
    """Those that one run went through more than once."""
    constants: set[int] = attrs.field(factory=set)
    """Those of the Python code."""
    programs: Counter[Program] = attrs.field(factory=Counter)
    """How often each was launched."""
    unmeasured: set[str] = attrs.field(factory=set)
    """Why the branches of some programs are missing."""

    def add(self, news: "Seen") -> None:
        for field in attrs.fields(Seen):
            getattr(self, field.name).update(getattr(news, field.name))
