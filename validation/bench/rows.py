"""What is timed: the standard rows, sized for a device's cache.

They are in `ops/NAME.toml`, as `[standard]`, with {N} for the batch of a row that memory binds. The
file may also list `typical` layers. From all of these, a user's kernel that takes no standard row
gets a row of its own.
"""

import math
import tomllib
from functools import cache
from pathlib import Path

import attrs

from kernelproof.case import Case
from kernelproof.op import replacements

_FILES = {
    file.stem: tomllib.loads(file.read_text(encoding="utf-8"))
    for file in sorted(Path(__file__).with_name("ops").glob("*.toml"))
}
_STANDARD = {
    name: f"{op} {fields}"
    for op in _FILES
    for name, fields in _FILES[op].get("standard", {}).items()
}
MEMORY_BOUND = tuple(
    name for name, row in _STANDARD.items() if "{N}" in row and not row.startswith("matmul")
)
"""The rows that the means cover. A product has a target of its own, if it has any."""


@attrs.frozen
class Row:
    name: str
    case: Case
    standard: bool = False


@cache
def standard_rows(least_bytes: int) -> list[Row]:
    """Each with the least batch that moves this many bytes."""
    kept = {name: row for name, row in _STANDARD.items() if row.split()[0] not in replacements}
    return [Row(name, sized(template, least_bytes), True) for name, template in kept.items()]


def usual_cases(op: str) -> list[Case]:
    given = {} if op in replacements else _FILES.get(op, {})
    listed = [*given.get("standard", {}).values(), *given.get("typical", ())]
    return [Case.parse(f"{op} {fields.format(N=1)}") for fields in listed]


def sized(template: str, least_bytes: int) -> Case:
    one, two = (bytes_moved(Case.parse(template.format(N=n))) for n in (1, 2))
    further = max(0, math.ceil((least_bytes - one) / (two - one))) if two > one else 0
    return Case.parse(template.format(N=1 + further))


def bytes_moved(case: Case) -> int:
    """Each input read once and each output written once."""
    return sum(spec.nbytes for spec in case.tensors)


def is_bound_by_memory(case: Case) -> bool:
    """A matrix times a vector is too: even with 4-bit weights it has under 4 operations a byte."""
    return (operations(case) or 0) <= 4 * bytes_moved(case)


def operations(case: Case) -> int | None:
    """Multiplications and additions, for the ops that these bind rather than memory."""
    return case.op.operation_count(*case.tensors)
