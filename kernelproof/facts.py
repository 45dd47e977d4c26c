"""Reads what a declaration says about a kernel's arithmetic, as fields of `Arithmetic`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from kernelproof.arithmetic import CHOICES, ULP_LIMITS
from kernelproof.errors import UsageError, unknown
from kernelproof.ops.parameters import choice, flag

_NARROW = ("F16", "BF16", "TF32")
_FLAGS = ("consistent_ties", "dequantize_first", "fast_math")


def read_facts(given: Mapping[str, Any], keywords: Sequence[str]) -> dict[str, Any]:
    """`keywords` are the other arguments of `kernel`, which an error may suggest."""
    facts: dict[str, Any] = {}
    for name, value in given.items():
        if name in CHOICES:
            facts[name] = choice(name, value, CHOICES[name])
        elif name in _FLAGS:
            facts[name] = flag(name, value)
        elif name == "flush_subnormals":
            facts["flushed"] = frozenset(("F16", "BF16", "F32", "F64") if flag(name, value) else ())
        elif name == "tolerance":
            facts[name] = _at_least(0, name, value)
        elif name == "ulp":
            if not isinstance(value, Mapping):
                raise UsageError(f'ulp maps functions to limits, as in {{"exp": 4}}, not {value!r}')
            facts[name] = tuple(
                (choice("function in ulp", f, tuple(ULP_LIMITS)), _at_least(0.5, name, limit))
                for f, limit in value.items()
            )
        else:
            others = (*_FLAGS, "flush_subnormals", "tolerance", "ulp")
            raise UsageError(unknown("argument of kernel", name, (*keywords, *CHOICES, *others)))
    return facts


def _at_least(least: float, name: str, value: Any) -> float:
    if not (isinstance(value, Real) and least <= float(value) < float("inf")):
        raise UsageError(f"{name} must be a finite number of at least {least}, not {value!r}")
    return float(value)


def loosening(facts: Mapping[str, Any]) -> list[str]:
    """The facts that admit larger errors than the defaults do, for the caveats of a report."""
    limits = [f"ulp {function}={limit:g}" for function, limit in facts.get("ulp", ())]
    narrow = [name for name in ("accumulate", "multiply") if facts.get(name) in _NARROW]
    return [*limits, *(f"{name}={facts[name]}" for name in narrow)]
