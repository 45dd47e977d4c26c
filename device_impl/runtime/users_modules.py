"""Tells the user's own Python modules from installed ones, and sees that their source counts."""

import site
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import kernelproof

SITE_PACKAGES = tuple(f"{path}/" for path in (site.getusersitepackages(), *site.getsitepackages()))
_OURS = Path(kernelproof.__file__).parent
_INSTALLED = (
    *SITE_PACKAGES,
    *(f"{folder}/" for folder in (sysconfig.get_path("stdlib"), _OURS)),
    # In a checkout the package's folders are links.
    *(f"{folder.resolve()}/" for folder in _OURS.iterdir() if folder.is_symlink()),
)
_path_stats = SourceFileLoader.path_stats


def is_users(file: object) -> bool:
    return isinstance(file, str) and file.startswith("/") and not file.startswith(_INSTALLED)


def users_modules() -> dict[str, ModuleType]:
    """Those that are imported, by file."""
    modules = (m for name, m in list(sys.modules.items()) if name != "__main__")
    by_file = {vars(m).get("__file__", ""): m for m in modules if type(m) is ModuleType}
    return {file: module for file, module in by_file.items() if is_users(file)}


def distrust_old_bytecode() -> None:
    """Python goes by a file's size and whole seconds, and so misses a quick edit of one letter."""

    def path_stats(loader: SourceFileLoader, path: str) -> Any:
        if is_users(path):
            with suppress(FileNotFoundError):
                bytecode = Path(cache_from_source(path))
                if bytecode.stat().st_mtime_ns <= Path(path).stat().st_ctime_ns:
                    raise OSError  # tells the loader to compile the source
        return _path_stats(loader, path)

    SourceFileLoader.path_stats = path_stats  # type: ignore[assignment, method-assign]
