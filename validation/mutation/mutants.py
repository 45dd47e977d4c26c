"""The mutants of the code that a plan reaches."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from kernelproof.device_impl.runtime.launch import Source
from kernelproof.validation.mutation.operators import Edit, edits_of
from kernelproof.validation.mutation.preprocessing import Origin
from kernelproof.validation.mutation.reach import EntryPoint, Place, Reach, identity
from kernelproof.validation.mutation.tokens import tokens_of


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
    def diff(self) -> str:
        start = self.original.rfind("\n", 0, self.edit.start) + 1
        rest = self.original[self.edit.end :].partition("\n")[0]
        before = self.original[start : self.edit.end] + rest
        after = self.original[start : self.edit.start] + self.edit.replacement + rest
        sides = (("-", before), ("+", after))
        lines = "\n".join(sign + line for sign, text in sides for line in text.splitlines())
        return lines.encode(errors="replace").decode()

    def overlaps(self, other: "Mutant") -> bool:
        touching = self.edit.start <= other.edit.end and other.edit.start <= self.edit.end
        return self.origin == other.origin and (touching or self.line == other.line)


def mutants_of(reached: Mapping[EntryPoint, Reach]) -> tuple[list[Mutant], int]:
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
