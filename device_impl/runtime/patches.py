"""Carries changes that were made to imported modules, as by `monkeypatch`, over to a worker.

A worker imports each of the user's modules from its file and describes what it then holds. The
client answers with its own values wherever they have changed since its own import.
"""

import os
import pickle
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import attrs
import cloudpickle
import psutil

from kernelproof.device_impl.runtime.module_state import (
    ADDRESS,
    EMPTY,
    Place,
    described,
    state_of,
    values_of,
)
from kernelproof.device_impl.runtime.protocol import Channel
from kernelproof.device_impl.runtime.users_modules import is_users, users_modules
from kernelproof.errors import NotPortable

State: TypeAlias = Mapping[Place, str]
_CLOCK_SLACK = 1.0  # a process's start is known only to the second
_as_imported: dict[str, tuple[object, State]] = {}
"""By file: the module's spec, which a reload replaces, and its state before any patch."""


@attrs.frozen
class Imported:
    """The worker's question: it has imported this file, and found this state."""

    file: str
    state: State


def apply_on_import(channel: Channel) -> None:
    """In the worker."""
    execute, worker = SourceFileLoader.exec_module, (os.getpid(), threading.get_ident())

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if is_users(loader.path) and (os.getpid(), threading.get_ident()) == worker:
            channel.send(Imported(loader.path, state_of(module)))
            for (*owners, name), pickled in channel.receive().items():
                try:
                    owner = reduce(getattr, owners, module)
                    assign: Any = setattr if isinstance(owner, type) else object.__setattr__
                    assign(owner, name, pickle.loads(pickled))  # a frozen dataclass too
                except Exception as error:  # the user's own code
                    raise _unsendable(module, (*owners, name)) from error

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]


@attrs.define
class Patches:
    """In the client.

    A value that began as None or empty may have been patched since, or be a cache that a call has
    filled from older sources. It is sent only `with_filled`, and else noted in `filled`.
    """

    with_filled: bool = False
    snapshot: Mapping[str, State] | None = None
    """By file. If there is one, only what had changed when it was taken is a patch."""
    filled: set[str] = attrs.field(factory=set)

    @staticmethod
    def made_so_far() -> "Patches":
        return Patches(True, {file: state_of(module) for file, module in users_modules().items()})

    def answer(self, fresh: Imported) -> dict[Place, bytes]:
        module = users_modules().get(fresh.file)
        if module is None:
            return {}
        spec, original = _as_imported.get(fresh.file, (None, fresh.state))
        known = fresh.file in _as_imported and spec is module.__spec__
        original = original if known else fresh.state
        values = values_of(module)
        now = state_of(module) if self.snapshot is None else self.snapshot.get(fresh.file, {})
        changed = {p for p in now if now[p] != original.get(p)}
        # A package gains attributes as its parts are imported.
        changed -= {p for p in changed - original.keys() if type(values.get(p)) is ModuleType}
        outermost = (
            p for p in changed & values.keys() if not any(p[:n] in changed for n in range(len(p)))
        )
        pickled = {
            p: _pickled(values[p]) for p in outermost if len(p) == 1 or p[:-1] in fresh.state
        }
        filled = {p: v for p, v in pickled.items() if original.get(p, "None") in EMPTY}
        patches = {p: v for p, v in pickled.items() if p not in filled}
        if None in filled.values():
            # A handle that is made on first use is made again in the worker, with its flags.
            filled = {}
            patches = {p: v for p, v in patches.items() if original[p] not in ("False", "0")}
        for place, value in patches.items():
            if not known and _is_newer_than_this_process(fresh.file):
                raise NotPortable(
                    f"{_name(module, place)} differs from what {fresh.file} gives, and it is not "
                    "known whether the file was edited or the module patched; reload it, and "
                    "check once before patching"
                )
            if value is None:
                raise _unsendable(module, place)
        _as_imported[fresh.file] = module.__spec__, original
        self.filled |= {_name(module, place) for place in filled}
        return {p: v for p, v in (patches | (filled if self.with_filled else {})).items() if v}


def _name(module: ModuleType, place: Place) -> str:
    return ".".join([module.__name__, *place])


def _unsendable(module: ModuleType, place: Place) -> NotPortable:
    return NotPortable(
        f"{_name(module, place)} was changed after its import, and cannot be sent to the worker "
        "that runs the kernel; reload the module, and make any change inside the adapter"
    )


def _is_newer_than_this_process(file: str) -> bool:
    return Path(file).stat().st_ctime > psutil.Process().create_time() + _CLOCK_SLACK


def _pickled(value: Any) -> bytes | None:
    """None for what means something only in this process."""
    if isinstance(value, FunctionType):
        # Pickle would go by its name, under which the worker finds the original. A copy has none.
        parts = value.__globals__, value.__name__, value.__defaults__, value.__closure__
        original, value = value, FunctionType(value.__code__, *parts)
        value.__kwdefaults__, value.__dict__ = original.__kwdefaults__, original.__dict__
    with suppress(Exception):  # an object may raise anything when it is pickled
        pickled: bytes = cloudpickle.dumps(value)
        pickle.loads(pickled)
        return None if ADDRESS in described(value) else pickled
    return None
