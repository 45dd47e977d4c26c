"""Which variants and parameter values the checks that ran have met."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import attrs

from kernelproof.case import DEFAULT_VALUES, FIELDS
from kernelproof.errors import UsageError
from kernelproof.notation import format_value
from kernelproof.op import op_class
from kernelproof.validation.report.rows import Row

_FIELD = re.compile(r""" (\w+)=((?:[^\s'"]|'[^']*'|"[^"]*")*)""")
_LAYOUT = ("memory_pad", "in_place")
_TOO_VARIED = {*FIELDS} - {"values", *_LAYOUT}


@attrs.define
class Tally:
    value: str
    search: str
    """The page's search that finds these checks, if there is one."""
    ran: int = 0
    failed: int = 0


def variants(rows: Sequence[Row]) -> dict[str, list[Tally]]:
    """By kernel."""
    found: dict[str, dict[str, Tally]] = defaultdict(dict)
    kinds = Counter((row.result.kernel, row.result.variant, row.state) for row in rows)
    for (kernel, variant, state), count in sorted(kinds.items()):
        if variant and state != "not_run":
            tally = found[kernel].setdefault(variant, Tally(variant, f'"variant={variant}"'))
            tally.ran += count
            tally.failed += count * (state == "failed")
    return {kernel: [*tallies.values()] for kernel, tallies in found.items()}


def parameters(rows: Sequence[Row]) -> dict[str, dict[str, list[Tally]]]:
    """By op and field, the commonest value first."""
    ran = Counter((row.result.op, row.result.case) for row in rows if row.state != "not_run")
    failed = Counter((row.result.op, row.result.case) for row in rows if row.state == "failed")
    defaults = {op: _defaults(op) for op in sorted({op for op, _ in ran})}
    found: dict[str, dict[str, dict[str, Tally]]] = {op: defaultdict(dict) for op in defaults}
    for (op, case), count in ran.items():
        stated = {name: value for name, value in _FIELD.findall(case) if name not in _TOO_VARIED}
        for name, value in (defaults[op] | stated).items():
            search = f'"{name}={value}"' if name in stated else f"-{name}="
            if name in _LAYOUT and name in stated:
                value, search = "yes", f"{name}="
            tallies = found[op][name]
            tally = tallies.get(value) or tallies.setdefault(value, Tally(value, search))
            tally.ran += count
            tally.failed += failed[op, case]
    return {
        op: {name: sorted(t.values(), key=lambda tally: -tally.ran) for name, t in fields.items()}
        for op, fields in found.items()
    }


def _defaults(op: str) -> dict[str, str]:
    """An id leaves these out."""
    own = {}
    with contextlib.suppress(UsageError):  # a user's op is not defined where the page is rebuilt
        kind = op_class(op)
        optional = [
            n for n, field in kind.parameters().items() if field.default is not attrs.NOTHING
        ]
        own = {name: format_value(kind.default(name)) for name in optional}
    return own | {"values": DEFAULT_VALUES} | dict.fromkeys(_LAYOUT, "no")
