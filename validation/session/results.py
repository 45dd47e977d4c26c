"""The record of one check: a line of `results.jsonl`."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, cast

import attrs
from attrs.converters import optional

from kernelproof.outcomes import Level, Outcome, Skip
from kernelproof.validation.report.documents import known_fields
from kernelproof.validation.session.clues import Clue, clues_as_json, clues_from_json


@attrs.frozen
class Grid:
    """A window on a tensor, with its last axis as the columns and all others as the rows."""

    name: str
    shape: list[int]
    origin: list[int]
    """The row and the column at which the window starts."""
    rows: list[list[str]]


@attrs.frozen
class Detail:
    """One failing case in detail. The grids are missing where the kernel gave no output."""

    case: str
    message: str
    replay: str
    inputs: list[Grid] = attrs.field(factory=list)
    expected: Grid | None = None
    actual: Grid | None = None
    map: Grid | None = None
    """A wider window. A right element is "", and a wrong one holds its error: "0.25" or "inf"."""


NOT_FINITE = 1e300
"""The gravity of a NaN or an infinity in place of a number. JSON cannot hold infinity."""


class Recurs(StrEnum):
    """When a failure happens again in a new process."""

    ALONE = "alone"
    AFTER_OTHERS = "after_others"
    RARELY = "rarely"


@attrs.frozen(kw_only=True)
class Result:
    """How one kernel fared on one case on one device."""

    case: str
    op: str
    dtype: str
    kernel: str
    backend: str
    device: str
    outcome: Outcome
    message: str = ""
    skip: Skip | None = attrs.field(default=None, converter=optional(Skip))
    variant: str = ""
    configurations: list[str] = attrs.field(factory=list)
    """An autotuner's: all that ran if it passed, and else those of the run that failed."""
    passed_over: dict[str, str] = attrs.field(factory=dict)
    """On a pass: the configurations that could not run, with the reason."""
    seed: int = 0
    seconds: float = 0.0
    emulated: bool = False
    bound_used: float | None = None
    """On a pass: the largest share of the allowed error that an element used, from 0 to 1."""
    weak: bool = False
    """On a pass: an output of zeros would have passed too."""
    estimated: bool = False
    """Whether the limits are estimated from a torch function, which is reference and oracle."""
    level: Level | None = attrs.field(default=None, converter=optional(Level))
    """On a pass within estimated limits: the strictest level that it met."""
    tolerance: float | None = None
    """The plain tolerance that the kernel declared, on which the verdict then rests."""
    loosened_by: list[str] = attrs.field(factory=list)
    """On a kernel's first result: the declared facts that widen its bounds, as in `ulp exp=8`."""
    known: str = ""
    """The entry of the known failures that covers the case, whatever its outcome."""
    unexercised: list[str] = attrs.field(factory=list)
    """On a kernel's first result: what its declaration keeps out of the cases."""
    printed: str = ""
    replay: str = ""
    recurs: Recurs | None = attrs.field(default=None, converter=optional(Recurs))
    """Of failures that are alike, only the first is tried in a new process."""
    origin: str = ""
    """Where an adapter raised its exception, or a compiler's first error."""
    gravity: float | None = None
    """On a mismatch: the worst error, in a unit such that up to 1 is in the last digits."""
    output: int = 0
    """On a mismatch: the output that it is about."""
    clues: tuple[Clue, ...] = ()
    found: Detail | None = None
    shrunk: Detail | None = None
    """Only the first few failures of a kind carry details."""

    @property
    def slight(self) -> bool:
        """Whether it is wrong only in the last digits."""
        return self.gravity is not None and self.gravity <= 1

    @property
    def evidence(self) -> dict[str, bool]:
        return {clue.statement: clue.holds for clue in self.clues}

    def to_json(self) -> dict[str, Any]:
        """Plain data, without the fields that are at their default."""
        record = {}
        for name, default in _DEFAULTS.items():
            value = getattr(self, name)
            if value != default:
                record[name] = attrs.asdict(value) if isinstance(value, Detail) else value
        if record.pop("clues", None):
            record |= clues_as_json(self.clues)
        return record | {"outcome": self.outcome.value}

    @staticmethod
    def from_json(record: Mapping[str, Any]) -> "Result":
        fields = known_fields(Result, record)
        details = {n: _detail(fields[n]) for n in ("found", "shrunk") if fields.get(n)}
        fields |= {
            **details,
            "outcome": Outcome(record["outcome"]),
            "clues": clues_from_json(record),
        }
        return Result(**fields)


_DEFAULTS = {
    name: default.factory() if hasattr(default, "factory") else default
    for name, field in attrs.fields_dict(Result).items()
    for default in [cast(Any, field.default)]
}


def _grid(record: Mapping[str, Any]) -> Grid:
    return Grid(**known_fields(Grid, record))


def _detail(record: Mapping[str, Any]) -> Detail:
    grids = {n: _grid(record[n]) for n in ("expected", "actual", "map") if record.get(n)}
    inputs = [_grid(grid) for grid in record["inputs"]]
    return Detail(record["case"], record["message"], record["replay"], inputs, **grids)
