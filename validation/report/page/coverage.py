"""Which variants and parameter values the checks that ran have met."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import attrs

from kernelproof.case import DEFAULT_VALUES
from kernelproof.errors import UsageError
from kernelproof.fields import FIELDS
from kernelproof.notation import format_value
from kernelproof.op import op_class
from kernelproof.validation.report.rows import Row

_FIELD = re.compile(r""" (\w+)=((?:[^\s'"]|'[^']*'|"[^"]*")*)""")
_LAYOUT = ("memory_pad", "memory_order", "memory_step", "in_place")
_TOO_VARIED = {*FIELDS} - {"values", *_LAYOUT}


@attrs.define
class Tally:
    value: str
    ran: int = 0
    failed: int = 0


def variants(rows: Sequence[Row]) -> dict[str, list[Tally]]:
    """By kernel."""
    met = ((row.result.kernel, row.result.variant, row) for row in rows if row.result.variant)
    return dict(sorted(_tallied(met).items()))


def parameters(rows: Sequence[Row]) -> dict[str, dict[str, list[Tally]]]:
    """By op and field."""
    by_op: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.ran:
            by_op[row.result.op].append(row)
    return {
        op: _tallied((*field, row) for row in own for field in fields_of(op, row.result.case))
        for op, own in sorted(by_op.items())
    }


@lru_cache(maxsize=2**16)
def fields_of(op: str, case: str) -> tuple[tuple[str, str], ...]:
    """The names and values that coverage counts. The page's filters use the same ones."""
    stated = {name: value for name, value in _FIELD.findall(case) if name not in _TOO_VARIED}
    return tuple((_defaults(op) | stated | {n: "yes" for n in _LAYOUT if n in stated}).items())


def _tallied(met: Iterable[tuple[str, str, Row]]) -> dict[str, list[Tally]]:
    """By name, the commonest value first."""
    found: dict[str, dict[str, Tally]] = defaultdict(dict)
    for name, value, row in met:
        if row.ran:
            tally = found[name].get(value) or found[name].setdefault(value, Tally(value))
            tally.ran += 1
            tally.failed += row.state == "failed"
    return {name: sorted(t.values(), key=lambda tally: -tally.ran) for name, t in found.items()}


@cache
def _defaults(op: str) -> dict[str, str]:
    """The default values, which a case's id leaves out."""
    own = {}
    with contextlib.suppress(UsageError):  # a user's op is not defined where the page is rebuilt
        kind = op_class(op)
        optional = [
            n for n, field in kind.parameters().items() if field.default is not attrs.NOTHING
        ]
        own = {name: format_value(kind.default(name)) for name in optional}
    return own | {"values": DEFAULT_VALUES} | dict.fromkeys(_LAYOUT, "no")
