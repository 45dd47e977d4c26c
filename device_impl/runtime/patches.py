"""Carries changes that were made to imported modules, as by `monkeypatch`, over to a worker.

A worker imports each of the user's modules from its file and describes what it then holds. The
client answers with its own values wherever they have changed since its own import.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import attrs
import cloudpickle
import numpy as np
import psutil

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.protocol import Channel
from kernelproof.device_impl.runtime.users_modules import is_users
from kernelproof.errors import UsageError

Place = tuple[str, ...]
"""The name of a global, or of a class and its attribute."""
_ADDRESSES = range(1 << 40, 1 << 48)  # where Linux maps a process's memory
_EMPTY = ("None", "0", "False", "dict()", "list()", "set()")
_DEEPEST = 8
_CLOCK_SLACK = 1.0  # a process's start is known only to the second


class PatchError(UsageError):
    """The worker cannot be given the code as the user has it now."""


@attrs.frozen
class Imported:
    """The worker's question: it has imported this file, and found these values."""

    file: str
    values: dict[Place, str]


def apply_on_import(channel: Channel) -> None:
    """In the worker."""
    execute, worker = SourceFileLoader.exec_module, (os.getpid(), threading.get_ident())

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if is_users(loader.path) and (os.getpid(), threading.get_ident()) == worker:
            channel.send(Imported(loader.path, _described_values(module)))
            for (*owners, name), pickled in channel.receive().items():
                owner = getattr(module, owners[0]) if owners else module
                setattr(owner, name, pickle.loads(pickled))

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]


_as_imported: dict[str, tuple[object, dict[Place, str]]] = {}
"""By file: the module's spec, which a reload replaces, and its values before any patch."""


def patches_for(fresh: Imported) -> dict[Place, bytes]:
    """In the client."""
    modules = (m for m in list(sys.modules.values()) if isinstance(m, ModuleType))
    module = next((m for m in modules if vars(m).get("__file__") == fresh.file), None)
    if module is None or module.__name__ == "__main__":
        return {}
    now = _described_values(module)
    spec, original = _as_imported.get(fresh.file, (None, fresh.values))
    known = fresh.file in _as_imported and spec is module.__spec__
    original = original if known else fresh.values
    patches = {
        place: _pickled(value, now[place])
        for place, value in _values(module)
        if place in fresh.values and now[place] != original.get(place, now[place])
    }
    # A handle that is made on first use, such as a loaded library, is made again in the worker.
    if all(pickled is None and original[place] in _EMPTY for place, pickled in patches.items()):
        patches = {}
    for place, pickled in patches.items():
        name = ".".join([module.__name__, *place])
        if not known and _is_newer_than_this_process(fresh.file):
            raise PatchError(
                f"{name} differs from what {fresh.file} gives, and it is not known whether the "
                "file was edited or the module patched; reload it, and check once before patching"
            )
        if pickled is None:
            raise PatchError(
                f"{name} was changed after its import, and cannot be sent to the worker that runs "
                "the kernel; reload the module, and make any change inside the adapter"
            )
    _as_imported[fresh.file] = module.__spec__, original
    return {place: pickled for place, pickled in patches.items() if pickled}


def _is_newer_than_this_process(file: str) -> bool:
    return Path(file).stat().st_ctime > psutil.Process().create_time() + _CLOCK_SLACK


def _pickled(value: object, description: str) -> bytes | None:
    """None for what means something only in this process."""
    with suppress(Exception):  # an object may raise anything when it is pickled
        pickled: bytes = cloudpickle.dumps(value)
        pickle.loads(pickled)
        return None if "<address>" in description else pickled
    return None


def _values(module: ModuleType) -> Iterator[tuple[Place, Any]]:
    for name, value in list(vars(module).items()):
        if not name.startswith("__"):
            yield (name,), value
            if isinstance(value, type) and value.__module__ == module.__name__:
                own = vars(value).items()
                yield from (((name, n), v) for n, v in own if n == "__call__" or n[:2] != "__")


def _described_values(module: ModuleType) -> dict[Place, str]:
    return {place: _described(value, _DEEPEST) for place, value in _values(module)}


def _described(value: Any, depth: int) -> str:
    """A text that is the same in any process for an equal value."""

    def of(parts: Any) -> list[str]:
        return [_described(part, depth - 1) for part in parts] if depth else []

    kind = type(value).__name__
    if isinstance(value, int) and int(value) in _ADDRESSES and value.bit_count() not in (1, 40):
        return "<address>"
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    if isinstance(value, ModuleType | type):
        return str(getattr(value, "__qualname__", kind) if kind != "module" else value.__name__)
    if isinstance(value, Kernel):
        return value.name
    if isinstance(value, FunctionType):
        # pytest rewrites the code of test files, and an edit of the code is seen through the file.
        code, cells = value.__code__, [*(value.__closure__ or ())]
        held = [cell.cell_contents for cell in cells if "empty" not in repr(cell)]
        parts = [code.co_filename, code.co_qualname, *of([value.__defaults__, *held])]
    elif isinstance(value, staticmethod | classmethod | MethodType):
        parts = of([value.__func__])
    elif isinstance(value, partial):
        parts = of([value.func, value.args, value.keywords])
    elif isinstance(value, dict):
        parts = of(value.items())
    elif isinstance(value, list | tuple):
        parts = of(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(of(value))
    elif is_users(getattr(sys.modules.get(type(value).__module__), "__file__", None)):
        parts = of([getattr(value, "__dict__", None)])
    else:
        parts = [_of_foreign(value)]
    return f"{kind}({', '.join(parts)})"


def _of_foreign(value: Any) -> str:
    with suppress(Exception):  # an object may raise anything when it is pickled
        plain = np.asarray(value) if hasattr(type(value), "__array__") else value
        return hashlib.sha256(pickle.dumps(plain)).hexdigest()
    names = getattr(value, "__dict__", {})
    return str(names.get("__name__") or names.get("_name"))  # of a function or a library
