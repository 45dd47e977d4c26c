"""Every check, packed small for the page's list of cases. cases.js unpacks it."""

import base64
import gzip
import json
import shlex
from collections.abc import Iterable
from typing import Any

from kernelproof.validation.report.model import Report
from kernelproof.validation.report.page.coverage import fields_of
from kernelproof.validation.report.rows import Row
from kernelproof.validation.report.wording import clipped, printable

# Messages are cut ever shorter until the page is small enough; results.jsonl has them whole.
_MESSAGE_LIMITS = (4000, 400, 100, 30, 0)
_CASE = "\0"  # stands for the quoted case in a replay line, which leaves few distinct lines


def packed_cases(report: Report, budget: int) -> str:
    rows = sorted(report.all_rows, key=lambda row: row.result.case)  # neighbours compress well
    results = [row.result for row in rows]
    column_of = {column: index for index, column in enumerate(report.columns)}
    fields = {
        **{n: _coded(getattr(r, n) for r in results) for n in ("case", "op", "dtype", "kernel")},
        **{n: _coded(getattr(r, n) for r in results) for n in ("variant", "known", "weak")},
        **{n: _coded(getattr(row, n) for row in rows) for n in ("state", "change", "detail")},
        "parameters": _coded(fields_of(result.op, result.case) for result in results),
        **{n: _coded(getattr(r, n) for r in results) for n in ("estimated", "level")},
        "tolerance": _coded(result.tolerance for result in results),
        "outcome": _coded("missing" if row.absent else row.result.outcome.value for row in rows),
        "column": _coded(str(column_of[row.column]) for row in rows),
        "finding": _coded(str(report.finding_of.get(row, "")) for row in rows),
        "bound": _coded(map(_percent, rows)),
        "replay": _coded(row.replay.replace(shlex.quote(row.result.case), _CASE) for row in rows),
    }
    fields["column"]["names"] = [f"{column.label} {column.device}" for column in report.columns]
    messages = [*map(_message, rows)]
    for limit in _MESSAGE_LIMITS:
        fields["message"] = _coded(printable(clipped(m, limit)) if m else "" for m in messages)
        packed = base64.b64encode(gzip.compress(json.dumps(fields).encode(), 6, mtime=0))
        if len(packed) <= budget:
            break
    return packed.decode()


def _coded(values: Iterable[Any]) -> dict[str, list[Any]]:
    """The distinct values, and for each check the step from the previous check's index."""
    distinct: dict[Any, int] = {}
    indices = [distinct.setdefault(value, len(distinct)) for value in values]
    steps = [index - previous for index, previous in zip(indices, [0, *indices], strict=False)]
    return {"values": [*distinct], "steps": steps}


def _percent(row: Row) -> int | None:
    share = row.result.bound_used
    return None if row.absent or share is None else round(100 * min(1, share))


def _message(row: Row) -> str:
    result = row.result
    if row.absent:
        return f"{result.outcome} in the baseline, and missing from this run"
    return (
        f"{result.message}\nprinted: {result.printed}".strip() if result.printed else result.message
    )
