"""Symbols that nothing defines."""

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
