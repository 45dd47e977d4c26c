"""Names the source line that an instruction came from."""

from functools import cache
from itertools import pairwise
from pathlib import PurePath

from kernelproof.device_impl.backends.simd.library import Library


@cache
def source_line(library: Library, offset: int) -> str | None:
    if not library.elf.get_section_by_name(".debug_line"):
        return None
    dwarf = library.elf.get_dwarf_info(relocate_dwarf_sections=False)
    for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
        rows = [entry.state for entry in program.get_entries() if entry.state]
        for row, following in pairwise(rows):
            if row.address <= offset < following.address and row.line and not row.end_sequence:
                file = program["file_entry"][row.file - (program["version"] < 5)]
                return f"{PurePath(file.name.decode(errors='replace')).name}:{row.line}"
    return None
