"""Reads what a declaration says about a kernel's arithmetic, as fields of `Arithmetic`."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from kernelproof.arithmetic import CHOICES, COMPUTE_TYPES, ULP_LIMITS, Arithmetic
from kernelproof.dtypes import DType, as_dtype
from kernelproof.errors import UsageError, unknown
from kernelproof.parameters import choice, flag, integer

_FLAGS = (
    "consistent_ties",
    "dequantize_first",
    "fast_math",
    "quantize_activations",
    "round_before_requantizing",
)
_IEEE = Arithmetic()


def read_facts(given: Mapping[str, Any], keywords: Sequence[str]) -> dict[str, Any]:
    """`keywords` are the other arguments of `kernel`, which an error may suggest."""
    facts: dict[str, Any] = {}
    for name, value in given.items():
        if name == "accumulate":
            chosen = _chosen(name, value, (*CHOICES[name], "FP22"))
            facts["fp8_accumulate" if chosen == "FP22" else name] = chosen
        elif name in CHOICES:
            facts[name] = _chosen(name, value, CHOICES[name])
        elif name in _FLAGS:
            facts[name] = flag(name, value)
        elif name == "flush_subnormals":
            facts["flushed"] = _flushed(value)
        elif name == "promote_every":
            facts[name] = integer(name, value, least=1)
        elif name == "tolerance":
            facts[name] = _at_least(0, name, value)
        elif name == "ulp":
            facts[name] = tuple(_ulp_limits(value))
        else:
            others = (*_FLAGS, "flush_subnormals", "promote_every", "tolerance", "ulp")
            raise UsageError(unknown("argument of kernel", name, (*keywords, *CHOICES, *others)))
    if "promote_every" in facts and "fp8_accumulate" not in facts:
        raise UsageError('promote_every speaks of FP22 sums; declare accumulate="FP22" with it')
    return facts


def _flushed(given: Any) -> frozenset[str]:
    """All float types or none, or those that are listed."""
    floats = [dtype.value for dtype in DType if dtype.is_float]
    if not isinstance(given, list | tuple):
        return frozenset(floats if flag("flush_subnormals", given) else ())
    return frozenset(choice("type in flush_subnormals", as_dtype(t).value, floats) for t in given)


def _chosen(name: str, value: Any, choices: Sequence[str]) -> str:
    """A type may be spelled in any way, as in `dtypes`."""
    return choice(name, next((dtype for dtype in COMPUTE_TYPES if dtype == value), value), choices)


def _ulp_limits(given: Any) -> Iterator[tuple[str, str | None, float]]:
    if not isinstance(given, Mapping):
        raise UsageError(f'ulp maps functions to limits, as in {{"exp": 4}}, not {given!r}')
    for name, limits in given.items():
        function = choice("function in ulp", name, tuple(ULP_LIMITS))
        if not isinstance(limits, Mapping):
            yield function, None, _at_least(0.5, "ulp", limits)
            continue
        for dtype, limit in limits.items():
            float_type = _chosen("type in ulp", dtype, CHOICES["accumulate"])
            yield function, float_type, _at_least(0.5, "ulp", limit)


def _at_least(least: float, name: str, value: Any) -> float:
    if not (isinstance(value, Real) and least <= float(value) < float("inf")):
        raise UsageError(f"{name} must be a finite number of at least {least}, not {value!r}")
    return float(value)


def loosening(
    facts: Mapping[str, Any], device: Arithmetic = _IEEE, dtypes: Sequence[str] = ()
) -> list[str]:
    """The facts that admit more than `device` does by itself, for a kernel that takes `dtypes`."""
    declared = device.overridden(facts)
    widest = DType.F64 if DType.F64 in dtypes else DType.F32
    limits = [
        f"ulp {function}={limit:g}" + (f" in {dtype}" if dtype else "")
        for function, dtype, limit in declared.ulp
        if limit > device.limit(function, dtype or widest)
    ]
    accumulator = DType(declared.accumulate or widest)
    floats = {dtype for dtype in map(DType, dtypes or COMPUTE_TYPES) if dtype.is_float}
    promotion = f" with promote_every={declared.promote_every}" * bool(declared.promote_every)
    widens = {
        f"accumulate={accumulator}": accumulator.itemsize < widest.itemsize,
        f"accumulate=FP22{promotion}": declared.fp8_accumulate is not None,
        f"multiply={declared.multiply}": declared.multiply is not None,
        "fast_math": declared.fast_math and not device.fast_math,
        "flush_subnormals": bool(floats & (declared.flushed - device.flushed)),
        "dequantize_first": declared.dequantize_first,
        "quantize_activations": declared.quantize_activations,
        "requantization=fixed": declared.requantization == "fixed",
        "consistent_ties=False": not declared.consistent_ties,
    }
    return [*limits, *(fact for fact, wider in widens.items() if wider)]
