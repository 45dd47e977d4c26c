"""kernelproof checks ML compute kernels against a numpy reference and a torch oracle."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", _STUB)}
__all__ = sorted(_HOMES.keys() - {"zip"})  # `import *` must not hide Python's own


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    # A built-in op needs its line in the stub only for type checkers.
    ops = import_module("kernelproof.op").built_in_classes().values() if name[0].isupper() else ()
    for op in ops:
        if op.__name__ == name:
            return op
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
