"""Describes what a user's module holds, in words that are the same in any process."""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from kernelproof.device_impl.runtime.users_modules import is_users

Place: TypeAlias = tuple[str, ...]
"""The name of a global, followed by the attributes that lead from it to a value."""
ADDRESS = "<address>"
EMPTY = ("None", "dict()", "list()", "set()", "defaultdict()", "OrderedDict()")
_ADDRESSES = range(1 << 40, 1 << 48)  # where Linux maps a process's memory
_DEEPEST = 8


def values_of(module: ModuleType) -> dict[Place, Any]:
    """The globals, and the attributes of those that are the user's own classes and objects."""
    seen: set[int] = set()

    def walk(owner: Any, path: Place) -> Iterator[tuple[Place, Any]]:
        for name, value in _attributes(owner).items():
            yield (place := (*path, name)), value
            defined_here = getattr(value, "__module__", None) if _is_code(value) else None
            opens = defined_here == module.__name__ or _is_users_object(value)
            if opens and id(value) not in seen and len(place) < _DEEPEST:
                seen.add(id(value))
                yield from walk(value, place)

    return dict(walk(module, ()))


def state_of(module: ModuleType) -> dict[Place, str]:
    return {place: described(value) for place, value in values_of(module).items()}


def described(value: Any, depth: int = _DEEPEST) -> str:
    def of(parts: Any) -> list[str]:
        return [described(part, depth - 1) for part in parts] if depth else []

    if type(value) is int and value in _ADDRESSES and 1 < value.bit_count() < 40:
        return ADDRESS
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    if isinstance(value, ModuleType | type):
        return value.__name__
    if isinstance(value, FunctionType):
        # Not by its code: pytest rewrites that of test files, and an edit is seen in the file.
        cells = (cell for cell in value.__closure__ or () if not repr(cell).endswith("empty>"))
        held = of(cell.cell_contents for cell in cells)
        parts = [value.__code__.co_filename, value.__code__.co_qualname, *held]
    elif isinstance(value, staticmethod | classmethod | MethodType):
        parts = of([value.__func__])
    elif isinstance(value, partial):
        parts = of([value.func, value.args, value.keywords])
    elif isinstance(value, dict | list | tuple):
        parts = of(value.items() if isinstance(value, dict) else value)
    elif isinstance(value, set | frozenset):
        parts = sorted(of(value))
    elif _is_users_object(value):  # at the top, each attribute has a place of its own
        parts = of(_attributes(value).items()) if depth < _DEEPEST else []
    else:
        parts = [_of_foreign(value), *of([getattr(value, "__dict__", {}).get("__wrapped__")])]
    return f"{type(value).__name__}({', '.join(parts)})"


def _attributes(owner: Any) -> dict[str, Any]:
    if isinstance(owner, FunctionType):
        return {"__defaults__": owner.__defaults__, "__kwdefaults__": owner.__kwdefaults__}
    slots = [name for base in type(owner).__mro__ for name in vars(base).get("__slots__", ())]
    held = {name: getattr(owner, name, None) for name in slots} | {**getattr(owner, "__dict__", {})}
    return {n: v for n, v in held.items() if n == "__call__" or not n.startswith(("__", "@"))}


def _is_code(value: object) -> bool:
    return isinstance(value, type | FunctionType)


def _is_users_object(value: object) -> bool:
    home = sys.modules.get(type(value).__module__)
    return is_users(getattr(home, "__file__", None)) and not isinstance(value, int | str | tuple)


def _of_foreign(value: Any) -> str:
    if not type(value).__module__.startswith("kernelproof."):
        with suppress(Exception):  # an object may raise anything when it is pickled
            plain = np.asarray(value) if hasattr(type(value), "__array__") else value
            return hashlib.sha256(pickle.dumps(plain)).hexdigest()
    names = getattr(value, "__dict__", {})
    return str(names.get("__name__") or names.get("_name"))  # of a function or a library
