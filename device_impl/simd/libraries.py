"""The libraries that a driver has loaded, which follow their files as a user edits them."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from kernelproof.device_impl.driver import BuildError
from kernelproof.device_impl.launch import Program
from kernelproof.device_impl.simd.building import built, is_shared_library
from kernelproof.device_impl.simd.compilers import CPP_SUFFIXES, Compiler
from kernelproof.device_impl.simd.processor import Processor
from kernelproof.device_impl.simd.signatures import Library

_INCLUDED_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".c", *CPP_SUFFIXES)


@attrs.frozen
class _Attempt:
    result: Library | str
    """A library, or the log of a build that failed."""
    files: Sequence[str]
    stamps: list[object]


class Libraries:
    def __init__(self, machine: str, compiler: Compiler, processor: Processor) -> None:
        self._machine = machine
        self._compiler = compiler
        self._processor = processor
        self._attempts: dict[Program, _Attempt] = {}
        self._by_contents: dict[tuple[Path, object], Library] = {}

    def of(self, program: Program) -> Library:
        attempt = self._attempts.get(program)
        if attempt is None or attempt.stamps != list(map(_stamp, attempt.files)):
            try:
                result, files = self._load(program)
                attempt = _Attempt(result, files, list(map(_stamp, files)))
            except BuildError as error:
                files = _within_reach(program)
                attempt = _Attempt(str(error), files, list(map(_stamp, files)))
            self._attempts[program] = attempt
        if isinstance(attempt.result, str):
            raise BuildError(attempt.result)
        return attempt.result

    def _load(self, program: Program) -> tuple[Library, list[str]]:
        first, *others = program.sources
        if isinstance(first, Path) and is_shared_library(first) and not others:
            path, files = first, [str(first)]
        else:
            path, files = built(self._compiler, program)
        key = path, _stamp(str(path))
        if key not in self._by_contents:
            library = Library(path)
            if library.machine != self._machine:
                raise BuildError(f"{path} is for {library.machine}, not {self._machine}")
            self._processor.load(library)
            self._by_contents[key] = library
        return self._by_contents[key], files


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)  # noqa: PTH116 - at every launch, where pathlib is slow
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _within_reach(program: Program) -> list[str]:
    """A failed build does not say what it read, so these are the files that it may have."""
    folders = [folder for folder in program.includes if folder.is_dir()]
    beside = [path for f in folders for path in f.iterdir() if path.suffix in _INCLUDED_SUFFIXES]
    return [str(path) for path in (*program.sources, *folders, *beside) if isinstance(path, Path)]
