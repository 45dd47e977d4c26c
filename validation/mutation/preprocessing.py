"""Runs a C preprocessor over a program, to learn which files and lines its builds contain."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import attrs

from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.toolchain.compiler import Unit
from kernelproof.errors import UsageError
from kernelproof.validation.mutation.tokens import Token, tokens_of

Origin: TypeAlias = Path | Source

_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_SYSTEM_HEADER = "3"


@attrs.define
class Expansion:
    """A program after preprocessing, with its #defines left in and without system headers."""

    tokens: list[tuple[Origin, Token]] = attrs.field(factory=list)
    files: dict[Origin, str] = attrs.field(factory=dict)
    """The text of each, under the path by which the compiler found it."""
    is_cpp: bool = False


def expansion_of(target: str, program: Program) -> Expansion:
    options = [f"-D{name}={body}" for name, body in program.defines]
    options += [f"-I{folder}" for folder in program.includes]
    expansion, language = Expansion(), part_of(target, "mutation")
    for unit in language.units(target, program):
        expansion.is_cpp |= unit.is_cpp
        _expand(expansion, unit, options)
        # Only the driver knows its own macros, so the lines of both choices count as built.
        if language.DRIVERS_MACRO and (asked := _tested(expansion, language.DRIVERS_MACRO)):
            _expand(expansion, unit, [*(f"-D{name}=999" for name in asked), *options])
    return expansion


def _tested(expansion: Expansion, macro: re.Pattern[str]) -> set[str]:
    return {
        token.text
        for text in filter(macro.search, expansion.files.values())
        for token in tokens_of(text)
        if token.directive.startswith(("if", "elif")) and macro.fullmatch(token.text)
    }


def _expand(expansion: Expansion, what: Unit, first_options: Sequence[str]) -> None:
    compiler, sources, options, is_cpp = what
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        given = {
            folder / f"{n}.h" if isinstance(s, Source) else s: s for n, s in enumerate(sources)
        }
        for path, source in given.items():
            if isinstance(source, Source):
                path.write_text(source.text, encoding="utf-8")
        unit, output = folder / ("unit.cpp" if is_cpp else "unit.c"), folder / "unit.i"
        unit.write_bytes(b"".join(b'#include "%s"\n' % os.fsencode(path) for path in given))
        try:
            compiler.compile(folder, unit, [*first_options, *options, "-E", "-dD", f"-o{output}"])
        except BuildError as error:
            raise UsageError(f"cannot preprocess {sources[0].name}: {error}") from None
        for path, line, text in _passages(_read(output)):
            if path != unit and path.is_absolute() and path.is_file():
                origin = given.get(path, path)
                if origin not in expansion.files:
                    expansion.files[origin] = _read(path)
                expansion.tokens += ((origin, token) for token in tokens_of(text, line))


def _passages(output: str) -> Iterator[tuple[Path, int, str]]:
    parts = _LINE_MARKER.split(output)
    for line, quoted, flags, text in zip(*(parts[n::4] for n in range(1, 5)), strict=True):
        if _SYSTEM_HEADER not in flags:
            name = codecs.decode(os.fsencode(quoted), "unicode_escape").encode("latin-1")
            yield Path(os.fsdecode(name)), int(line), text


def _read(path: Path) -> str:
    """Whatever the encoding and the line ends, a copy gets the same bytes."""
    return path.read_bytes().decode(errors="surrogateescape")
