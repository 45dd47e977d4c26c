"""Tells whether files that a worker has loaded or built were edited since, as in a notebook."""

import itertools
import os
import time
from collections.abc import Iterable
from pathlib import Path

from kernelproof.device_impl.runtime.modules import users_modules

_SOURCE_SUFFIXES = (".h", ".hh", ".hpp", ".inc", ".c", ".cc", ".cpp", ".cl", ".glsl", ".comp")
_MOST_FOLDERS = 200  # a declaring file may lie in a home folder
_STARTED = time.time_ns()
_first_seen: dict[Path, int | None] = {}
_walked: set[Path] = set()


def watch(files: Iterable[Path], include_folders: Iterable[Path] = ()) -> None:
    roots = set(include_folders) - _walked
    headers = (
        Path(folder, name)
        for root in roots
        for folder, _, names in itertools.islice(_visible(root), _MOST_FOLDERS)
        for name in names
        if name.endswith(_SOURCE_SUFFIXES)
    )
    _walked.update(roots)
    for file in itertools.chain(files, headers):
        _first_seen.setdefault(file, _modified(file))


def any_edited(_stopwatch: object) -> bool:
    modules = (_modified(Path(file)) or 0 for _, file in users_modules())
    edited = (_modified(file) != seen for file, seen in _first_seen.items())
    return any(modified > _STARTED for modified in modules) or any(edited)


def _visible(root: Path) -> Iterable[tuple[str, list[str], list[str]]]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        yield folder, subfolders, names


def _modified(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None
