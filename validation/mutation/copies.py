"""The copies of a program's sources in which mutants are built."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.preprocessing import Origin
from kernelproof.validation.mutation.reach import EntryPoint, identity

_PATH_OPTION = re.compile(r"(-I|-include|-iquote)?(/.*)")


def mutated_copy(
    entry: EntryPoint, files: Mapping[Origin, str], mutants: Sequence[Mutant], root: Path
) -> Program:
    """The entry's program with these faults. Its files keep their paths, under `root`."""

    def mirrored(path: Path) -> Path:
        return root / os.path.normpath(path).lstrip("/")

    def text_of(origin: Origin) -> str:
        text = files[origin]
        edits = [mutant.edit for mutant in mutants if mutant.origin == identity(origin)]
        for edit in sorted(edits, key=lambda edit: -edit.start):
            text = text[: edit.start] + edit.replacement + text[edit.end :]
        return text

    def source(given: Origin) -> Origin:
        if given not in files:
            return given
        return Source(text_of(given), given.name) if isinstance(given, Source) else mirrored(given)

    def option(given: str) -> str:
        path = _PATH_OPTION.fullmatch(given)
        copied = path and mirrored(Path(path[2]))
        return f"{path[1] or ''}{copied}" if path and copied and copied.exists() else given

    program = entry.program
    for folder in program.includes:
        mirrored(folder).mkdir(parents=True, exist_ok=True)
    for path in files:
        if isinstance(path, Path) and not (copy := mirrored(path)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text_of(path).encode(errors="surrogateescape"))
    same_names = [o.format(root=root) for o in part_of(entry.target, "mutation").COPY_OPTIONS]
    return Program(
        tuple(map(source, program.sources)),
        program.defines,
        tuple(map(mirrored, program.includes)),
        (*map(option, program.options), *same_names),
    )
