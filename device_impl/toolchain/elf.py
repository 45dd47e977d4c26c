"""Reads the symbols of objects and libraries. pyelftools alone takes 30 us for each."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
_OBJECT = 1


class Symbol(NamedTuple):
    name: str
    binding: int
    is_data: bool
    is_defined: bool
    value: int
    size: int


def symbols_of(sections: Iterable[Any], kind: str) -> list[Symbol]:
    """Those of the table "SHT_SYMTAB" or "SHT_DYNSYM"."""
    symbols = []
    for table in (section for section in sections if section["sh_type"] == kind):
        names = table.stringtable.data()
        for start, info, _, section, value, size in struct.iter_unpack("<IBBHQQ", table.data()):
            name = names[start : names.index(0, start)].decode(errors="replace")
            is_data = info & 15 == _OBJECT
            symbols.append(Symbol(name, info >> 4, is_data, section != 0, value, size))
    return symbols


def symbols_in(path: Path, kind: str) -> list[Symbol]:
    """Empty for an archive, and for a damaged file, which the linker will report."""
    with suppress(ELFError, OSError, ValueError, struct.error), path.open("rb") as file:
        elf = ELFFile(file)
        if elf.elfclass == 64:
            return symbols_of(elf.iter_sections(), kind)
    return []


def imports_of(files: Iterable[Path]) -> Iterator[str]:
    for path in files:
        yield from (s.name for s in symbols_in(path, "SHT_SYMTAB") if not s.is_defined)
