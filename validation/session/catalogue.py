"""Which cases a tier holds, and those of the datasets that extend or replace it."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from kernelproof import fixtures
from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.device_impl.runtime.processes import memory_bytes
from kernelproof.errors import UsageError, unknown
from kernelproof.fixtures.files.project import project_datasets
from kernelproof.fixtures.files.reading import files_in, tables_of
from kernelproof.fixtures.registry import Registered, python_tables, registered
from kernelproof.fixtures.searching import drawn_cases
from kernelproof.fixtures.tables import Expansion, Limits, RowTable, expand
from kernelproof.op import built_in_names, op_class, replacements
from kernelproof.validation.check.defining import definition_of
from kernelproof.validation.session.kept_plans import kept_cases
from kernelproof.validation.session.options import TIERS, Options

_DEFAULT_TIER = "precommit"
_generated: deque[tuple[object, list[Case]]] = deque(maxlen=8)
"""The last few plans, since the kernels of one file often share a declaration."""


def register_dataset(name: str, rows: Iterable[Any], tier: str | None = _DEFAULT_TIER) -> None:
    """Add cases to a tier. `--dataset NAME` runs them alone, and with `tier=None` only that does.

    Args:
        rows: what the combinators give, or a list of dicts of fields, case ids or `Case` objects.
    """
    if not isinstance(name, str):
        raise UsageError(f"register_dataset takes a name, then the rows, not {name!r}")
    if tier is not None and tier not in TIERS:
        raise UsageError(unknown("tier", tier, TIERS))
    file = sys._getframe(1).f_globals.get("__file__") or "the session"
    if name in registered and registered[name].file != file:
        raise UsageError(f"{registered[name].file} has already registered a dataset named {name}")
    registered[name] = Registered(
        name, list(rows) if isinstance(rows, Iterator) else rows, tier, file
    )


def fitted_cases(constraints: Constraints, tier: str) -> list[Case]:
    """The tier's cases of one op, generated to fit a kernel."""
    name = constraints.op.name
    filed = [c for c in _filed(tier).cases if c.op.name == name and name not in replacements]
    arguments = definition_of(constraints.op).cases, constraints, tier, filed
    for earlier, cases in _generated:
        if earlier == arguments:
            return list(cases)
    cases = kept_cases(*arguments)
    if not constraints.where:  # a function may answer otherwise the next time
        _generated.append((arguments, cases))
    return list(cases)


def random_cases(constraints: Constraints, key: str) -> Iterator[Case]:
    """Distinct cases that the kernel takes, drawn by this key, until no new ones turn up."""
    return drawn_cases(definition_of(constraints.op).cases, constraints, key)


@cache
def shared_cases(op: str, tier: str) -> list[Case]:
    """The cases that all built-in kernels of an op meet, so that what one lacks shows."""
    return fitted_cases(Constraints(op=op_class(op)), tier)


def named_cases(options: Options) -> Expansion:
    """The cases of `--dataset`."""
    return _expanded([_source_named(name) for name in options.dataset], options)


def added_cases(options: Options) -> Expansion:
    """The cases that the user's pyproject.toml and Python code add to the tier."""
    tiers = _within(options.tier)
    by_tier = project_datasets(TIERS, _DEFAULT_TIER)
    paths = [path for tier in tiers for path in by_tier.get(tier, ())]
    return _expanded([*paths, *(r for r in registered.values() if r.tier in tiers)], options)


def given_cases(rows: Any, options: Options) -> Expansion:
    """Cases that are passed directly. The `huge` tier's must replay, so memory is the limit."""
    limits = Limits(memory_bytes(), options.max_cases, "that is all the memory of this machine")
    return expand(python_tables("cases", rows), limits)


def _within(tier: str) -> Sequence[str]:
    """Each tier holds those before it, but `huge` stands alone."""
    return [tier] if tier == "huge" else TIERS[: TIERS.index(tier) + 1]


@cache
def _filed(tier: str) -> Expansion:
    """The files in `fixtures/TIER/`. One anywhere else under `fixtures/` is of the default tier."""
    root = Path(fixtures.__file__).parent
    tier_of = {file: file.relative_to(root).parts[0] for file in files_in(root)[0]}
    files = [f for f, t in tier_of.items() if (t if t in TIERS else _DEFAULT_TIER) in _within(tier)]
    limits = Limits(cases=Options.max_cases)
    with built_in_names():
        return expand((table for file in files for table in tables_of(file, limits)), limits)


def filed_notices(tier: str) -> list[str]:
    return _filed(tier).notices


def _source_named(name: str) -> Path | Registered:
    path = Path(name)
    if name and os.path.lexists(path):
        return path
    if name in registered:
        return registered[name]
    nearby = [
        str(file) for file in sorted(path.parent.glob("*")) if file.suffix in (".toml", ".csv")
    ]
    known = [*nearby[:20], *registered]
    raise UsageError(unknown("dataset", name, known) if known else f"there is no dataset {name!r}")


def _expanded(sources: Sequence[Path | Registered], options: Options) -> Expansion:
    limits = Limits(options.max_case_bytes, options.max_cases)
    passed_over: list[str] = []

    def tables(source: Path | Registered) -> Iterator[RowTable]:
        if isinstance(source, Registered):
            return source.tables()
        files, others = files_in(source) if source.is_dir() else ([source], [])
        if not files:
            raise UsageError(f"the folder {source} holds no .toml or .csv file")
        passed_over.extend(f"{file}: not read, as it is no .toml or .csv file" for file in others)
        return (table for file in files for table in tables_of(file, limits))

    expansion = expand((table for source in sources for table in tables(source)), limits)
    return attrs.evolve(expansion, notices=passed_over + expansion.notices)
