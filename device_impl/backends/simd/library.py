"""A shared library as a file: what it defines and what it needs."""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.toolchain.elf import LOCAL, WEAK, symbols_of

_EXECUTABLE = 4  # among the flags of a section
_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_RISCV": "riscv64"}


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.elf: Any = ELFFile(BytesIO(path.read_bytes()))
            if self.elf.elfclass != 64 or self.elf["e_type"] != "ET_DYN":
                raise ELFError("it is another kind of ELF file")
            self._sections = list(self.elf.iter_sections())
            self.dynamic = symbols_of(self._sections, "SHT_DYNSYM")
            symbols = symbols_of(self._sections, "SHT_SYMTAB") or self.dynamic
        except (ELFError, OSError, ValueError, struct.error) as error:
            raise BuildError(f"{path} is not a shared library: {error}") from None
        self.machine = _MACHINES.get(self.elf["e_machine"], self.elf["e_machine"])
        functions = [symbol for symbol in symbols if symbol.is_defined and not symbol.is_data]
        self.offsets = {function.name: function.value for function in functions}
        self.external = {function.name for function in functions if function.binding != LOCAL}
        self.exported = {symbol.name for symbol in self.dynamic if symbol.is_defined}

    def sections(self, kind: str) -> list[Any]:
        return [section for section in self._sections if section["sh_type"] == kind]

    def code(self) -> list[tuple[int, bytes]]:
        """The offset and the contents of each executable section."""
        sections = self.sections("SHT_PROGBITS")
        return [(s["sh_addr"], s.data()) for s in sections if s["sh_flags"] & _EXECUTABLE]

    def relocations(self) -> list[tuple[int, int, int, int]]:
        """The offset, type, index in `dynamic` and addend of each that the loader applies."""
        tables = (t for t in self.sections("SHT_RELA") if t["sh_addr"])
        return [row for table in tables for row in struct.iter_unpack("<QIIq", table.data())]

    def imports(self) -> set[str]:
        """The symbols that it uses and cannot do without."""
        used = (self.dynamic[index] for _, _, index, _ in self.relocations() if index)
        return {symbol.name for symbol in used if not symbol.is_defined and symbol.binding != WEAK}

    def needs_libraries(self) -> bool:
        tables = self.sections("SHT_DYNAMIC")
        return any(True for table in tables for _ in table.iter_tags("DT_NEEDED"))
