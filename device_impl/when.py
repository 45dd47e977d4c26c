"""Reads what a declaration says about the op's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from kernelproof.constraints import ANY, KEEPING_WINDOWS
from kernelproof.errors import UsageError, unknown
from kernelproof.notation import parse_value
from kernelproof.op import Op
from kernelproof.parameters import choice, flag, integer

# These keep their default unless `when` names them.
_OPT_IN = ("indices", "only", "activation", "index_type")
_SWITCHES = ("square", "symmetric_pad", "same_quantization")
_SHAPE_RULES = ("inputs", "rank", "batch", "multiple_of")


def read_when(op: type[Op], when: Mapping[str, Any]) -> dict[str, Any]:
    """A kernel's `when` as the fields of `Constraints`."""
    parameters = op.parameters()
    defaults = {name: op.default(name) for name in _OPT_IN if name in parameters}
    pinned = {name: (value,) for name, value in defaults.items() if value is not attrs.NOTHING}
    fields: dict[str, Any] = {"pinned": pinned}
    for name, value in when.items():
        if name in parameters and value is ANY:
            pinned.pop(name, None)
        elif name in parameters:
            values = _alternatives(name, value)
            pinned[name] = tuple(op.normalised(name, parse_value(v)) for v in values)
        elif name in _SWITCHES:
            fields[name] = flag(name, value)
        elif name == "multiple_of":
            if not isinstance(value, Mapping):
                raise UsageError(f"multiple_of is {{axis: factor}}, not {value!r}")
            fields[name] = {integer("axis", a): integer(name, n, 1) for a, n in value.items()}
        elif name in _SHAPE_RULES:
            values = value if isinstance(value, tuple) else _alternatives(name, value)
            fields[name] = tuple(integer(name, v, least=0) for v in values)
        else:
            known = (*parameters, *_SWITCHES, *_SHAPE_RULES)
            raise UsageError(unknown(f"{op.name} parameter in `when`", name, known))
    return fields


def read_ceil_windows(op: type[Op], given: Any, when: Mapping[str, Any]) -> str:
    windows = choice("ceil_windows", given, ("inside", "all"))
    if windows == "all" and op.name not in KEEPING_WINDOWS:
        raise UsageError(f"ceil_windows is for {' and '.join(KEEPING_WINDOWS)}, not {op.name}")
    if op.name in KEEPING_WINDOWS and "all" in _alternatives("ceil_mode", when.get("ceil_mode")):
        raise UsageError('in `when`, ceil_mode is True or False; declare ceil_windows="all"')
    return windows


def _alternatives(name: str, value: Any) -> Sequence[Any]:
    values = list(value) if isinstance(value, list | range | set) else [value]
    if not values:
        raise UsageError(f"`when` lists no value for {name}")
    return sorted(values, key=str) if isinstance(value, set) else values
