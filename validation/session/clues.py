"""What a single failure says about its cause."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import attrs


class ClueKind(StrEnum):
    BUG = "bug"
    """A known bug gives the kernel's output."""
    CAUSE = "cause"
    """The check itself has found what is wrong."""
    REGION = "region"
    """The wrong elements all lie in one place, as they may by chance in a single case."""
    ROW_TAIL = "row_tail"
    TENSOR_TAIL = "tensor_tail"
    """Regions that come in several widths."""
    OBSERVATION = "observation"
    CONVENTION = "convention"
    """The case passes under a declaration that the kernel lacks, as a few may by chance."""


@attrs.frozen
class Clue:
    """A statement that a failure bears out or, unless it `holds`, contradicts."""

    kind: ClueKind
    statement: str
    holds: bool = True
    lanes: int = 0
    """The width of a tail."""
    bug: str = attrs.field(default="", eq=False)
    """The known bug's name."""


def clues_as_json(clues: Sequence[Clue]) -> dict[str, Any]:
    return {
        "evidence": {clue.statement: clue.holds for clue in clues},
        "evidence_kinds": [[clue.kind, clue.lanes, clue.bug] for clue in clues],
    }


def clues_from_json(record: Mapping[str, Any]) -> tuple[Clue, ...]:
    evidence = record.get("evidence", {})
    kinds = record.get("evidence_kinds") or map(_kind_in_release_0_1, evidence)
    return tuple(
        Clue(ClueKind(kind), statement, bool(holds), int(lanes), *bug)
        for (kind, lanes, *bug), (statement, holds) in zip(kinds, evidence.items(), strict=True)
    )


def _kind_in_release_0_1(statement: str) -> tuple[ClueKind, int]:
    """It stored the sentences alone."""
    if tail := re.fullmatch(
        r"wrong only in (each row)?.*'s tail, past a multiple of (\d+)", statement
    ):
        return ClueKind.ROW_TAIL if tail[1] else ClueKind.TENSOR_TAIL, int(tail[2])
    starts = {"reproduced by": ClueKind.BUG, "wrong only": ClueKind.REGION}
    return next((k for s, k in starts.items() if statement.startswith(s)), ClueKind.OBSERVATION), 0
