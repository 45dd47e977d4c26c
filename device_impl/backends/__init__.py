"""Finds the backends: each is a folder here whose `__init__` defines `BACKEND`.

Its other parts are found by name too; docs/architecture.md lists them.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import attrs

from kernelproof.errors import UsageError, unknown


@attrs.frozen
class Backend:
    """What is known of a backend without loading its libraries."""

    listed: tuple[str, ...]
    """The targets that `kernelproof devices` tries."""
    selectors: tuple[str, ...] | None = None
    """What may follow the colon; None for any part of a device's name."""
    beyond_processor: Callable[[], list[str]] = list
    """Gives the targets whose instructions this processor lacks, whatever is installed."""
    lacking_views: tuple[str, ...] = ()
    """The kinds of view that its tensors cannot be."""
    sanitizers: Callable[[str], tuple[str, ...]] = lambda _selector: ()
    """Gives the selectors of the devices on which `--sanitize` checks a device's kernels again."""
    wrapper: Callable[[str], list[str]] = lambda _selector: []
    """Gives the command, if any, under which a device's workers run."""
    vector_lengths: Mapping[str, tuple[int, ...]] = attrs.field(factory=dict)
    """For each selector of a scalable instruction set, the lengths in bits at which kernels run."""


@cache
def backends() -> Mapping[str, Backend]:
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    return {n: importlib.import_module(f"{__name__}.{n}").BACKEND for n in folders}


def beyond_processor() -> list[str]:
    return [target for backend in backends().values() for target in backend.beyond_processor()]


def as_target(text: str) -> str:
    """`BACKEND[:DEVICE]`, checked and in lower case."""
    name, _, selector = str(text).strip().lower().partition(":")
    if name not in backends():
        raise UsageError(unknown("backend", name, backends()))
    selectors = backends()[name].selectors
    if selector and selectors is not None and selector not in selectors:
        raise UsageError(unknown(f"{name} device", selector, selectors))
    return f"{name}:{selector}" if selector else name


def backend_of(target: str) -> str:
    return target.partition(":")[0]


def lacking_views(target: str) -> tuple[str, ...]:
    return backends()[backend_of(target)].lacking_views


def sanitizers_of(target: str) -> list[str]:
    """A stored result may name a backend that this release lacks, which then has none."""
    name, _, selector = target.partition(":")
    others = backends()[name].sanitizers(selector) if name in backends() else ()
    return [f"{name}:{other}" for other in others]


def wrapper_of(target: str) -> list[str]:
    name, _, selector = target.partition(":")
    return backends()[name].wrapper(selector)


def folder_of(target: str) -> Path:
    return Path(__file__).parent / backend_of(target)


def part_of(target: str, name: str) -> Any:
    """The module of this name in the backend's folder, or None if it has none."""
    module = f"{__name__}.{backend_of(target)}.{name}"
    return importlib.import_module(module) if find_spec(module) else None
