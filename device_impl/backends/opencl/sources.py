"""Turns a `Program` into the text and the options that an OpenCL compiler is given.

The compiler gets copies of the files, which are read once. So a digest of the copies is an exact
key for a cache, whatever is edited meanwhile.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kernelproof.device_impl.backends.opencl import macros
from kernelproof.device_impl.backends.opencl.loader import PYOPENCL_HEADERS
from kernelproof.device_impl.runtime.launch import Program, Source, source_text
from kernelproof.device_impl.runtime.processes import memory_file
from kernelproof.device_impl.runtime.used_files import first_file, note_used

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*(?:"([^"\n\0]{1,255})"|<([^>\n\0]{1,255})>)')
_COMPUTED_INCLUDE = re.compile(r'(?:^|\*/)[ \t]*#[ \t]*include(?![ \t]*["<])|__has_include', re.M)
_POSSIBLE_NAME = re.compile(r"[\w./+-]{1,250}\.\w+")
_PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)

_aliases: dict[Path, str] = {}


class CompilerInput(NamedTuple):
    text: str
    options: list[str]
    key: str | None
    """None if the compiler may read files that are not known, so that no cache may be used."""
    originals: dict[int, Path]
    """For each copy's descriptor."""

    def located(self, log: str) -> str:
        """The log with the user's files and lines, for compilers that ignore #line there."""

        def original(place: re.Match[str]) -> str:
            return f"{self.originals.get(int(place[1]))}:{int(place[2]) - 1}"

        return with_real_paths(re.sub(r"/proc/self/fd/(\d+):(\d+)", original, log))


class Sources:
    """A program with the text of every file that it names, in branches of #if too."""

    def __init__(self, program: Program) -> None:
        self._program = program
        options = " ".join([*program.options, os.environ.get("PYOPENCL_BUILD_OPTIONS", "")])
        given = (Path(name).absolute() for name in re.findall(r"(?:^|\s)-I\s*(\S+)", options))
        self._folders = (*program.includes, *given, Path.cwd(), PYOPENCL_HEADERS)
        lines = [_line_mark("defines")]
        lines += [f"#define {name} {body}".replace("\n", " ") for name, body in program.defines]
        for source in program.sources:
            if isinstance(source, Source):
                lines += [_line_mark(source.name), source.text.removeprefix("\ufeff")]
            else:
                lines.append(f'#include "{_without_spaces(source.parent)}/{source.name}"')
        self._text = "\n".join(lines)
        self._files: dict[Path, tuple[Path, str]] = {}
        """By real path: the path by which it was found, and its text."""
        self._headers: dict[tuple[Path | None, str], Path | None] = {}
        self._read_includes(self._text, None)
        self._known = not (_COMPUTED_INCLUDE.search(str(self)) or re.search(r"(^|\s)-i", options))
        if not self._known:
            self._read_possible_headers(options)

    def __str__(self) -> str:
        return "\n".join([self._text, *(text for _, text in self._files.values())])

    def key(self, prelude: str = "") -> str | None:
        """A digest of all that the compiler reads; None if that is not known."""
        everything = ascii([prelude, self._text, self._files, self._options()])
        return hashlib.sha256(everything.encode()).hexdigest() if self._known else None

    def _options(self) -> list[str]:
        includes = filter(Path.is_dir, self._program.includes)
        options = [f"-I{_without_spaces(folder)}" for folder in includes]
        return [*options, *self._program.options, "-cl-kernel-arg-info"]

    @contextmanager
    def compiler_input(self, prelude: str, for_pocl: bool) -> Iterator[CompilerInput]:
        whole = str(self)
        idle = macros.idle(whole)
        renamed = macros.self_referring(macros.without(idle, whole)) if for_pocl else []
        prelude += macros.prelude(renamed)
        key = self.key(prelude)
        with ExitStack() as opened:
            copies = {
                file: opened.enter_context(memory_file())
                for file in (self._files if self._known else ())
            }

            def prepared(text: str, folder: Path | None) -> str:
                def redirected(include: re.Match[str]) -> str:
                    header = self._header(include, folder)
                    if header is None or header not in copies:
                        return include[0]
                    return f'#include "/proc/self/fd/{copies[header].fileno()}"'

                text = macros.without(idle, _INCLUDE.sub(redirected, text))
                return macros.repaired(text, renamed)

            for file, copy in copies.items():
                path, text = self._files[file]
                text = f"{_line_mark(str(path))}\n{prepared(text, path.parent)}"
                copy.write(text.encode(errors="surrogateescape"))
            # NVIDIA's driver caches by this text alone.
            text = f"{prelude}{prepared(self._text, None)}\n\n// {key or uuid.uuid4()}\n"
            originals = {copy.fileno(): self._files[file][0] for file, copy in copies.items()}
            yield CompilerInput(text, self._options(), key, originals)

    def _read_includes(self, text: str, folder: Path | None) -> None:
        for include in _INCLUDE.finditer(text):
            self._header(include, folder)

    def _header(self, include: re.Match[str], beside: Path | None) -> Path | None:
        """The real path of an included file. It is looked for, and read, only once."""
        if (beside, include[0]) not in self._headers:
            folders = (beside, *self._folders) if beside and include[1] else self._folders
            paths = (folder / with_real_paths(include[1] or include[2]) for folder in folders)
            path = first_file(paths)
            self._headers[beside, include[0]] = path and self._read(path)
        return self._headers[beside, include[0]]

    def _read(self, path: Path) -> Path:
        file = path.resolve()
        if file not in self._files:
            note_used([path])
            text = source_text(path)
            if "\0" in text:
                text = "#error this file is not UTF-8 text; it may have been saved as UTF-16"
            self._files[file] = path, text
            self._read_includes(text, path.parent)
        return file

    def _read_possible_headers(self, options: str) -> None:
        """Only the compiler knows what `#include MACRO` names, so each likely file counts."""
        folders = {*self._folders, *(path.parent for path, _ in self._files.values())}
        names = set(_POSSIBLE_NAME.findall(f"{self} {options}"))
        for folder in folders - {PYOPENCL_HEADERS}:
            for path in filter(os.path.isfile, (*folder.glob("*.h"), *(folder / n for n in names))):
                self._read(path)


@lru_cache(maxsize=64)
def mentions(program: Program, pattern: str) -> bool:
    """Whether a program's sources or headers hold this anywhere."""
    return bool(re.search(pattern, str(Sources(program))))


def with_real_paths(log: str) -> str:
    for folder, alias in _aliases.items():
        log = log.replace(f"{alias}/", f"{folder}/")
    return log


def _without_spaces(folder: Path) -> str:
    """Another name for a folder, since drivers disagree on how options are quoted."""
    if _PLAIN_PATH.fullmatch(str(folder)):
        return str(folder)
    if folder not in _aliases:
        _aliases[folder] = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}"
    return _aliases[folder]


def _line_mark(name: str) -> str:
    """Makes logs give the user's own names and lines."""
    return '#line 1 "{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))
