"""The folder, private to the user, that holds what backends have built."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from kernelproof.errors import Unavailable


@cache
def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("KERNELPROOF_CACHE") or platformdirs.user_cache_dir("kernelproof"))
    folder = root.absolute() / name
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"cannot make the cache ({error}); set KERNELPROOF_CACHE") from None
    status = folder.stat()
    # Code is loaded from here, so nobody else may be able to put any in.
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise Unavailable(f"others can write to the cache {folder}; set KERNELPROOF_CACHE")
    return folder


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` in one step, so other processes never see half a file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
