"""The mutants of the code that a plan reaches, and the copies in which they are built."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import attrs

from kernelproof.device_impl.backends import backend_of
from kernelproof.device_impl.launch import Program, Source
from kernelproof.validation.mutation.operators import Edit, edits_of
from kernelproof.validation.mutation.preprocessing import Origin
from kernelproof.validation.mutation.reach import Entry, Place, Reach, identity
from kernelproof.validation.mutation.tokens import tokens_of

_PATH_OPTION = re.compile(r"(-I|-include|-iquote)?(/.*)")


@attrs.frozen
class Mutant:
    origin: Origin
    line: int
    edit: Edit
    original: str = attrs.field(repr=False)

    @property
    def place(self) -> Place:
        return self.origin, self.line

    @property
    def file(self) -> str:
        if isinstance(self.origin, Source):
            return self.origin.name
        return str(self.origin).removeprefix(f"{Path.cwd()}/")

    @property
    def text(self) -> str:
        edit = self.edit
        return self.original[: edit.start] + edit.replacement + self.original[edit.end :]

    @property
    def diff(self) -> str:
        start = self.original.rfind("\n", 0, self.edit.start) + 1
        rest = self.original[self.edit.end :].partition("\n")[0]
        before = self.original[start : self.edit.end] + rest
        after = self.original[start : self.edit.start] + self.edit.replacement + rest
        sides = (("-", before), ("+", after))
        lines = "\n".join(sign + line for sign, text in sides for line in text.splitlines())
        return lines.encode(errors="replace").decode()

    def copy(self, entry: Entry, files: Mapping[Origin, str], root: Path) -> Program:
        """The entry's program with this fault. Its files keep their paths, under `root`."""

        def mirrored(path: Path) -> Path:
            return root / os.path.normpath(path).lstrip("/")

        def source(given: Origin) -> Origin:
            if isinstance(given, Source):
                return Source(self.text, given.name) if given == self.origin else given
            return mirrored(given) if given in files else given

        def option(given: str) -> str:
            path = _PATH_OPTION.fullmatch(given)
            copied = path and mirrored(Path(path[2]))
            return f"{path[1] or ''}{copied}" if path and copied and copied.exists() else given

        program = entry.program
        for folder in program.includes:
            mirrored(folder).mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            if isinstance(path, Path) and not (copy := mirrored(path)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                contents = self.text if identity(path) == self.origin else text
                copy.write_bytes(contents.encode(errors="surrogateescape"))
        # Otherwise __FILE__, as in an assert, would make each copy's code differ.
        same_names = [f"-fmacro-prefix-map={root}="] if backend_of(entry.target) == "simd" else []
        return Program(
            tuple(map(source, program.sources)),
            program.defines,
            tuple(map(mirrored, program.includes)),
            (*map(option, program.options), *same_names),
        )


def mutants_of(reached: Mapping[Entry, Reach]) -> tuple[list[Mutant], int]:
    """The mutants that some entry reaches, in a fixed order, and the number of the others."""
    texts = {identity(o): text for reach in reached.values() for o, text in reach.files.items()}
    own_names = {origin: {t.text for t in tokens_of(text)} for origin, text in texts.items()}
    lines = {line for reach in reached.values() for line in reach.lines}
    programs = {frozenset(map(identity, reach.files)) for reach in reached.values()}
    mutants = []
    for origin in sorted(texts, key=str):
        beside = {other for files in programs if origin in files for other in files}
        names = {name for other in beside for name in own_names[other]}
        edits = edits_of(texts[origin], names)
        mutants += [Mutant(origin, token.line, edit, texts[origin]) for token, edit in edits]
    within = [mutant for mutant in mutants if mutant.place in lines]
    return within, len(mutants) - len(within)
