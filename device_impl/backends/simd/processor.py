"""What runs a library's functions: the host itself, or the emulator."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.runtime.fences import Allocation

STRUCT_ALIGNMENT = 64  # enough for a member that is a vector
_FIRST_ADDRESS, _SPACING = 1 << 44, 1 << 24  # Linux maps nothing here


class UndefinedSymbol(Exception):
    """The code has used a symbol that nothing defines."""

    def __init__(self, name: str) -> None:
        self.name = name


class UndefinedSymbols:
    """Gives each symbol that nothing defines an address that holds nothing.

    A library then loads, and stops only if it uses one.
    """

    def __init__(self) -> None:
        self.names: list[str] = []

    def address(self, name: str) -> int:
        if name not in self.names:
            self.names.append(name)
        return _FIRST_ADDRESS + self.names.index(name) * _SPACING

    def span(self) -> tuple[int, int]:
        start = _FIRST_ADDRESS - _SPACING // 2
        return start, start + len(self.names) * _SPACING

    def near(self, address: int) -> str | None:
        start, end = self.span()
        return self.names[(address - start) // _SPACING] if start <= address < end else None


class Processor(Protocol):
    """Loads and calls may raise a `Fault`, `MissingFeature` or `UndefinedSymbol`."""

    undefined: UndefinedSymbols

    def load(self, library: Library, linked: Sequence[Path] = ()) -> None:
        """Make its functions callable. It was `linked` with these shared libraries."""

    def address(self, library: Library, symbol: str) -> int: ...

    def place(self, data: bytes) -> int:
        """The address of a copy that lasts until `release`."""

    def call(self, block: int, allocations: Sequence[Allocation]) -> Callable[[], None]:
        """The call of a trampoline, ready to be made."""

    def release(self) -> None: ...
