"""One call of a compiled kernel, as an adapter describes it and a driver receives it."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.used_files import note_used


@attrs.frozen
class Source:
    """Kernel source given as text. The suffix of `name` tells C from C++; logs show the name."""

    text: str
    name: str = "source"


SourceLike: TypeAlias = str | os.PathLike[str] | Source


@attrs.frozen(cache_hash=True)
class Program:
    """Everything that a build depends on, bar the contents of files. Drivers cache by it."""

    sources: tuple[Path | Source, ...]
    defines: tuple[tuple[str, str], ...] = ()
    includes: tuple[Path, ...] = ()
    """The adapter's folders, then those of the sources, then that of the declaring file."""
    options: tuple[str, ...] = ()


@attrs.frozen
class Launch:
    program: Program
    entry: str
    args: tuple[Any, ...]
    grid: tuple[int, ...] | None = None
    """Work items on each axis, before they are rounded up to `local`."""
    local: tuple[int, ...] | None = None
    returns: Any = None
    """The numpy type of a C function's result, where its signature is not known."""
    shared: int = 0
    """The bytes of dynamic shared memory for each block, in CUDA."""


def source_text(source: Path | Source) -> str:
    if isinstance(source, Source):
        return source.text
    return source.read_text(encoding="utf-8-sig", errors="replace")


def source_name(source: Path | Source) -> str:
    return source.name if isinstance(source, Source) else str(source)


def program_of(
    folder: Path,
    source: SourceLike | Sequence[SourceLike],
    defines: Mapping[str, Any] | None,
    includes: Sequence[str | os.PathLike[str]],
    options: str | Sequence[str],
) -> Program:
    """A program whose relative paths start from `folder`."""
    sources = [source] if isinstance(source, str | os.PathLike | Source) else source
    folders = [includes] if isinstance(includes, str | os.PathLike) else includes
    return _resolved(
        folder,
        tuple(s if isinstance(s, Source) else os.fspath(s) for s in sources),
        tuple((name, _macro_body(value)) for name, value in (defines or {}).items()),
        tuple(os.fspath(include) for include in folders),
        tuple(options.split() if isinstance(options, str) else options),
    )


def _macro_body(value: Any) -> str:
    return "1" if value is None else str(int(value) if isinstance(value, bool) else value)


@cache
def _resolved(
    folder: Path,
    given: tuple[str | Source, ...],
    defines: tuple[tuple[str, str], ...],
    includes: tuple[str, ...],
    options: tuple[str, ...],
) -> Program:
    sources = tuple(s if isinstance(s, Source) else _source_file(folder, s) for s in given)
    beside_sources = [source.parent for source in sources if isinstance(source, Path)]
    folders = [*(folder / include for include in includes), *beside_sources, folder]
    note_used(source for source in sources if isinstance(source, Path))
    return Program(sources, defines, tuple(dict.fromkeys(folders)), options)


def _source_file(folder: Path, name: str) -> Path:
    if "\n" in name or "{" in name:
        raise AdapterError("a string is a path; wrap source text in kp.Source(text)")
    path = folder / name
    if not path.is_file():
        raise AdapterError(f"there is no source file {path}")
    return path
