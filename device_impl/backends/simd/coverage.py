"""Which blocks of a C or C++ program have run, by clang's SanitizerCoverage."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import attrs

from kernelproof.device_impl.backends.simd.building import is_prebuilt
from kernelproof.device_impl.backends.simd.driver import SimdDriver
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.runtime.branches import Branch, Seen
from kernelproof.device_impl.runtime.driver import BoundLaunch
from kernelproof.device_impl.runtime.launch import Launch, Program, Source
from kernelproof.device_impl.runtime.users_modules import is_users

# Without optimization, each block is one of the source's.
_OPTIONS = (
    "-O0",
    "-g",
    "-w",
    "-fno-lto",
    "-fsanitize-coverage=bb,no-prune,inline-bool-flag,inline-8bit-counters,pc-table",
)
_READER = Source(Path(__file__).with_suffix(".c").read_text(), "kernelproof_coverage.c")
_ENTRY_BYTES = 16  # in the table of blocks: an address, then whether a function starts there


class _Row(NamedTuple):
    address: int
    file: str
    line: int
    column: int


class Instrumented:
    def __init__(self, driver: SimdDriver, original: Program) -> None:
        self._driver = driver
        # Checking every access makes unoptimized NEON code about eight times slower. This worker
        # judges nothing: another one checks each case that it finds.
        driver.check_only_pages()
        sources, options = (*original.sources, _READER), (*original.options, *_OPTIONS)
        self.program = attrs.evolve(original, sources=sources, options=options)
        self._told: set[int] = set()

    def take(self, bind: Callable[[Launch], BoundLaunch]) -> Seen:
        """The blocks that have run since the last call."""
        seen = Seen()
        for entry in iter(bind(Launch(self.program, "kernelproof_next_block", ())), -1):
            number, is_repeated = divmod(entry, 2)
            branch, function = self._blocks[number]
            seen.branches.update(() if number in self._told else function)
            self._told.add(number)
            if branch:
                seen.reached.add(branch)
                seen.repeated.update([branch] * is_repeated)
        self._driver.release()
        return seen

    @cached_property
    def _blocks(self) -> list[tuple[Branch | None, list[Branch]]]:
        """Each block, if it is in the kernel's own files, with all those of its function."""
        library = self._driver.library(self.program)
        table = library.elf.get_section_by_name("__sancov_pcs")
        addresses = {
            offset - table["sh_addr"]: addend + library.dynamic[symbol].value
            for offset, _, symbol, addend in library.relocations()
        }
        content = table.data()
        starts = [addresses.get(offset, 0) for offset in range(0, len(content), _ENTRY_BYTES)]
        borders = sorted({*starts, *library.offsets.values(), 1 << 63})
        rows = sorted(self._rows(library))
        blocks: list[tuple[Branch | None, list[Branch]]] = []
        function: list[Branch] = []
        previous, count = None, 0
        for number, start in enumerate(starts):
            if content[number * _ENTRY_BYTES + 8]:
                function, previous = [], None
            end = borders[bisect_left(borders, start + 1)]
            own, branch = rows[bisect_left(rows, (start,)) : bisect_left(rows, (end,))], None
            if own:
                _, file, line, column = own[0]
                # A macro's blocks are all in one place. Inlined copies of a block count as one.
                count = count + 1 if previous == (line, column) else 0
                previous = line, column
                lines = tuple(sorted({row.line for row in own if row.file == file}))
                function.append(branch := Branch(file, lines, (column, count)))
            blocks.append((branch, function))
        return blocks

    def _rows(self, library: Library) -> Iterator[_Row]:
        dwarf = library.elf.get_dwarf_info(relocate_dwarf_sections=False)
        for table in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
            first = int(table["version"] < 5)  # the number of the first file and folder
            folders = [b""] * first + list(table["include_directory"])
            paths = (
                Path(*map(os.fsdecode, (folders[f.dir_index], f.name))) for f in table["file_entry"]
            )
            files = {n: str(path) for n, path in enumerate(paths, first) if self._is_own(path)}
            for row in (entry.state for entry in table.get_entries() if entry.state):
                if row.file in files and row.line and not row.end_sequence:
                    yield _Row(row.address, files[row.file], row.line, row.column)

    def _is_own(self, path: Path) -> bool:
        texts = [Path(s.name) for s in self.program.sources[:-1] if isinstance(s, Source)]
        return path in texts or path.parent in self.program.includes or is_users(str(path))


def instrumented(driver: SimdDriver, program: Program) -> Instrumented | None:
    """None if nothing in it is compiled from C or C++."""
    compiled = [s for s in program.sources if not (is_prebuilt(s) or s.name.endswith((".S", ".s")))]
    return Instrumented(driver, program) if compiled else None
