"""Turns a `Program` into the text and the options that an OpenCL compiler is given."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernelproof.device_impl.runtime.launch import Program, Source

# Any quoted or bracketed name may be a header, since `#include` also takes macros.
_HEADER_NAME = re.compile(rb'"([^"\n\0]{1,255})"|<([^<>\n\0]{1,255})>')
_PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)

_aliases: dict[Path, str] = {}


def compiler_input(program: Program) -> tuple[str, list[str]]:
    """Files are included, not pasted, so that logs give their own names and lines."""
    lines = [f"#define {name} {body}".replace("\n", " ") for name, body in program.defines]
    for source in program.sources:
        if isinstance(source, Source):
            lines += [f'#line 1 "{source.name}"', source.text.removeprefix("\ufeff")]
        else:
            lines.append(f'#include "{_without_spaces(source.parent)}/{source.name}"')
    options = [f"-I{_without_spaces(folder)}" for folder in program.includes if folder.is_dir()]
    options += [*program.options, "-cl-kernel-arg-info"]
    text = "\n".join(lines)
    # Some drivers cache by this text alone, and would serve a stale build after a file's edit.
    return f"{text}\n\n// {_digest_of_files(program, text)}\n", options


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


def _digest_of_files(program: Program, text: str) -> str:
    options = " ".join(program.options)
    folders = (*program.includes, *map(Path, re.findall(r"(?:^|\s)-I\s*(\S+)", options)))
    pending = [source for source in program.sources if isinstance(source, Path)]
    pending += _files_named_in(f"{text} {options}".encode(), folders)
    contents: dict[Path, bytes] = {}
    while pending:
        file = pending.pop().resolve()
        if file not in contents:
            contents[file] = file.read_bytes()
            pending += _files_named_in(contents[file], (file.parent, *folders))
    return hashlib.sha256(b"\0".join(contents.values())).hexdigest()


def _files_named_in(text: bytes, folders: tuple[Path, ...]) -> Iterator[Path]:
    for name in dict.fromkeys(quoted or angled for quoted, angled in _HEADER_NAME.findall(text)):
        yield from filter(Path.is_file, (folder / os.fsdecode(name) for folder in folders))
