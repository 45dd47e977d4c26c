"""Failures that a kernel's owner knows of and accepts for now, kept in a TOML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target, sanitizers_of
from kernelproof.device_impl.lengths import names_of
from kernelproof.dtypes import as_dtype
from kernelproof.errors import UsageError, unknown
from kernelproof.fields import FIELDS
from kernelproof.fixtures.files.toml_file import read_toml
from kernelproof.notation import parse_value
from kernelproof.op import op_class, op_classes
from kernelproof.outcomes import Outcome
from kernelproof.parameters import choice
from kernelproof.strides import VIEWS
from kernelproof.validation.session.options import is_named
from kernelproof.validation.session.results import Result

_KEYS = ("kernel", "backend", "when", "outcome", "reason")


@attrs.frozen
class KnownFailure:
    label: str
    kernels: list[str]
    backends: list[str]
    when: Mapping[str, list[Any]]
    outcomes: list[str]

    def covers(self, kernel: str, target: str, case: Case) -> bool:
        backends = {*self.backends, *(c for b in self.backends for c in sanitizers_of(b))}
        return (
            is_named(kernel, self.kernels)
            and (not backends or bool(names_of(target) & backends))
            and all(any(_holds(case, n, v) for v in values) for n, values in self.when.items())
        )


def with_known_failures(result: Result, case: Case, entries: Sequence[KnownFailure]) -> Result:
    covering = [entry for entry in entries if entry.covers(result.kernel, result.backend, case)]
    for known in covering:
        accepts_race = result.outcome is Outcome.RACE and Outcome.UNSTABLE in known.outcomes
        if result.outcome in known.outcomes or accepts_race:
            message = f"{result.outcome}: {result.message}"
            outcome = Outcome.KNOWN_FAILURE
            return attrs.evolve(result, outcome=outcome, message=message, known=known.label)
    return attrs.evolve(result, known=covering[0].label) if covering else result


def stale_known_failures(results: Sequence[Result]) -> list[str]:
    failing = {r.known for r in results if r.outcome is not Outcome.PASSED}
    return sorted({result.known for result in results if result.known} - failing)


def _holds(case: Case, name: str, value: Any) -> bool:
    if name in case.op.parameters():
        try:
            return bool(getattr(case.op, name) == case.op.normalised(name, parse_value(value)))
        except UsageError:  # meant for another op's parameter of that name
            return False
    if name == "in_place" and isinstance(value, bool):
        return (case.in_place is not None) == value
    if name in FIELDS and name.startswith("memory_") and isinstance(value, bool):
        return (name in case.fields()) == value
    if name == "strided":
        return (
            bool(case.view_kinds) == value if isinstance(value, bool) else value in case.view_kinds
        )
    fields = {"values": case.values, "dtype": case.dtype.value}
    return name in (fields := case.fields() | fields) and parse_value(fields[name]) == parse_value(
        value
    )


def read_known_failures(file: str | Path | None) -> list[KnownFailure]:
    if not file:
        return []
    path = Path(file)
    document = _table(str(path), read_toml(path)[1])
    entries = document.pop("known", [])
    if document or not isinstance(entries, list):
        raise UsageError(f"{path}: write each entry as a [[known]] table")
    known = []
    for number, entry in enumerate(entries, start=1):
        place = f"{path.name}, entry {number}"
        try:
            known.append(_entry(place, entry))
        except UsageError as error:
            raise UsageError(f"{path}, entry {number}: {error}") from None
    return known


def _entry(place: str, given: Any) -> KnownFailure:
    entry = _table("an entry", given)
    for key in entry:
        choice("key", key, _KEYS)
    for key in ("kernel", "reason"):
        if not entry.get(key):
            raise UsageError(f"`{key}` is missing")
    failures = [outcome.value for outcome in Outcome if outcome.failed]
    return KnownFailure(
        label=f"{place}: {entry['reason']}",
        kernels=[str(pattern).strip() for pattern in _values(entry["kernel"])],
        backends=[as_target(backend) for backend in _values(entry.get("backend", []))],
        when={n: _condition(n, v) for n, v in _table("`when`", entry.get("when", {})).items()},
        outcomes=[
            choice("outcome", str(o).strip(), failures)
            for o in _values(entry.get("outcome", Outcome.MISMATCH.value))
        ],
    )


def _table(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{what} is a table of fields, not {value!r}")
    return {key.strip().lower(): entry for key, entry in value.items()}


def _values(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _condition(name: str, given: Any) -> list[Any]:
    values = _values(given)
    owners = [op for op in op_classes().values() if name in op.parameters()]
    if not owners and name == "strided":
        return [v if isinstance(v, bool) else choice("view", v, VIEWS) for v in values]
    if not owners and name not in FIELDS:
        parameters = [parameter for op in op_classes().values() for parameter in op.parameters()]
        raise UsageError(unknown("field in `when`", name, (*FIELDS, "strided", *parameters)))
    for value in values:
        complaints = []
        for op in owners:
            try:
                op.normalised(name, parse_value(value))
            except UsageError as error:
                complaints.append(error)
        if owners and len(complaints) == len(owners):
            raise complaints[0]
    if name == "op":
        return [op_class(str(value)).name for value in values]
    return [as_dtype(value).value for value in values] if name.endswith("dtype") else values
