"""Joins a program's files and defines into the one text that GLSL ES compilers take."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

import pcpp

from kernelproof.device_impl.runtime.launch import Program, Source, source_name, source_text
from kernelproof.device_impl.runtime.used_files import first_file, note_used

_DEFAULT_VERSION = "#version 310 es"
_COMMENT = re.compile(r"/\*.*?\*/|//(?:\\\n|[^\n])*", re.DOTALL)
_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*?)\s*$")
_INCLUDE_EXTENSIONS = ("GL_GOOGLE_include_directive", "GL_ARB_shading_language_include")
# Most compilers write 0:12, Mesa adds a column as in 0:12(5), and NVIDIA writes 0(12).
_PLACE_IN_LOG = re.compile(r"(?<![\w:.])0(?::(\d+)(?:\(\d+\))?|\((\d+)\)) ?(?=:)")


class Line(NamedTuple):
    text: str
    place: str
    """The file and line that it came from."""
    directive: str = ""


class Listing:
    """A shader's lines, each with its origin."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = list(lines)

    @classmethod
    def of_program(cls, program: Program) -> "Listing":
        """The #version, the defines, then the sources with their #includes filled in."""
        body = [line for source in program.sources for line in _read(source, program, ())]
        default = Line(_DEFAULT_VERSION, source_name(program.sources[0]), "version")
        version = next((line for line in body if line.directive == "version"), default)
        defines = [
            Line(f"#define {name} {' '.join(value.splitlines())}", f"defines[{name!r}]")
            for name, value in program.defines
        ]
        return cls([version, *defines, *(line for line in body if line.directive != "version")])

    def __str__(self) -> str:
        return "".join(f"{line.text}\n" for line in self._lines)

    def declare(self, declaration: str) -> None:
        """Add a declaration at the earliest legal place: after the last #extension, outside #if."""
        start, depth, pending = 0, 0, False
        for number, line in enumerate(self._lines, start=1):
            depth += line.directive.startswith("if") - (line.directive == "endif")
            pending |= line.directive in ("version", "extension")
            if pending and not depth:
                start, pending = number, False
        self._lines.insert(start, Line(declaration, "added declaration"))

    def expanded(self, extensions: Iterable[str]) -> "Listing":
        """The shader without comments, macros and the branches of #if that are not taken."""
        preprocessor = _Preprocessor()
        version = re.search(r"\d+", self._lines[0].text)
        preprocessor.define(f"__VERSION__ {version[0] if version else 0}")
        for name in ("GL_ES", "GL_FRAGMENT_PRECISION_HIGH", *extensions):
            preprocessor.define(f"{name} 1")
        preprocessor.parse(str(self))
        texts, row = [""] * len(self._lines), 0
        for token in iter(preprocessor.token, None):
            row = min(max(row, token.lineno - 1), len(texts) - 1)
            if texts[row][-1:] + token.value[:1] in ("--", "++"):  # as in x-N, where N is -1
                texts[row] += " "
            texts[row] += token.value.replace("\n", " ")
        return self.replaced("\n".join(texts))

    def replaced(self, text: str) -> "Listing":
        """Other text for the same places, line by line. Further lines take the last place."""
        places = chain((line.place for line in self._lines), repeat(self._lines[-1].place))
        lines = zip(_lines_of(text, ""), places, strict=False)
        return Listing(line._replace(place=place) for (line, _), place in lines)

    def located(self, log: str) -> str:
        """A compiler's log in terms of the user's own files and lines."""

        def place(match: re.Match[str]) -> str:
            number = min(max(int(match[1] or match[2]), 1), len(self._lines))
            return self._lines[number - 1].place

        return _PLACE_IN_LOG.sub(place, log)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def on_error(self, *_: object) -> None:
        """The compiler reports errors, in its own words."""

    def on_directive_unknown(self, *_: object) -> None:
        """#version, #extension and the like stay in the text."""


def _lines_of(text: str, name: str) -> Iterator[tuple[Line, str]]:
    """Each line without its comments, and what follows its directive if it has one."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    for number, code in enumerate(_COMMENT.sub(_blank, text).split("\n"), start=1):
        match = _DIRECTIVE.match(code)
        directive, operand = match.groups() if match else ("", "")
        yield Line(code, f"{name}:{number}", directive), operand


def _blank(comment: re.Match[str]) -> str:
    """As many lines as the comment had. A directive goes on after a comment that spans lines."""
    before = comment.string[comment.string.rfind("\n", 0, comment.start()) + 1 : comment.start()]
    goes_on = comment[0].startswith("/*") and (
        re.match(r"\s*#\s*define", before) or "\\\n" in comment[0]
    )
    return " " + ("\\\n" if goes_on else "\n") * comment[0].count("\n")


def _read(source: Path | Source, program: Program, parents: tuple[Path, ...]) -> list[Line]:
    if isinstance(source, Path):
        note_used([source])
        parents = (*parents, source.resolve())
    text, lines, guard = source_text(source), [], None
    for line, operand in _lines_of(text, source_name(source)):
        if line.directive == "include":
            lines += _included(operand, line.place, source, program, parents)
        elif (line.directive, operand) == ("pragma", "once"):
            guard = f"KP_ONCE_{zlib.crc32(text.encode())}"
        elif line.directive != "line" and not operand.startswith(_INCLUDE_EXTENSIONS):
            lines.append(line)
    if guard is None:
        return lines
    name = source_name(source)
    opening = [Line(f"#ifndef {guard}", name, "ifndef"), Line(f"#define {guard}", name)]
    return [*opening, *lines, Line("#endif", name, "endif")]


def _included(
    operand: str, place: str, includer: Path | Source, program: Program, parents: tuple[Path, ...]
) -> list[Line]:
    name = operand.strip('"<>')
    beside = [includer.parent] if isinstance(includer, Path) else []
    if path := first_file(folder / name for folder in (*beside, *program.includes)):
        return [] if path.resolve() in parents else _read(path, program, parents)
    # The compiler decides, since the line may lie in a branch of #if that is not taken.
    return [Line(f"#error cannot find the included file {name}", place)]
