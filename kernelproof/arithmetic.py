"""How accurately a kernel computes: its device's guarantees, overridden by its declared facts."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import attrs

# Error limits in ULP; 0.5 is correctly rounded. From OpenCL C, "Relative Error as ULPs", and
# GLSL ES, "Range and Precision". The reference derives the GLSL limits that depend on the operand.
# fmt: off
ULP_LIMITS: Mapping[str, Mapping[str, float]] = {
    #         OpenCL float  OpenCL half  GLSL highp
    "add":  {"F32": 0.5,    "F16": 0.5,  "GLSL": 0.5},
    "mul":  {"F32": 0.5,    "F16": 0.5,  "GLSL": 0.5},
    "div":  {"F32": 2.5,    "F16": 1,    "GLSL": 2.5},
    "sqrt": {"F32": 3,      "F16": 1.5,  "GLSL": 4.5},
    "pow":  {"F32": 16,     "F16": 4,    "GLSL": 3},
    "exp":  {"F32": 3,      "F16": 2,    "GLSL": 3},
    "log":  {"F32": 3,      "F16": 2,    "GLSL": 3},
    "tanh": {"F32": 5,      "F16": 2,    "GLSL": 4.5},
    "erf":  {"F32": 16,     "F16": 4,    "GLSL": 16},
}
# fmt: on

_Nan = Literal["propagate", "ignore", "any"]
_Accumulator = Literal["F16", "BF16", "F32", "F64"]
_Factor = Literal["F16", "BF16", "TF32"]
_Rounding = Literal["even", "away", "up"]
_Requantization = Literal["float", "fixed"]
CHOICES = {
    "nan": get_args(_Nan),
    "accumulate": get_args(_Accumulator),
    "multiply": get_args(_Factor),
    "rounding": get_args(_Rounding),
    "requantization": get_args(_Requantization),
}


@attrs.frozen(cache_hash=True)
class Arithmetic:
    """What bounds are derived from. The defaults are IEEE 754 with OpenCL's function limits."""

    # The device's part.
    glsl: bool = False  # GLSL's limits apply, and NaN need not be made or passed on
    embedded: bool = False  # the limits of OpenCL's embedded profile apply
    fast_math: bool = False  # exp, log and division are a GPU's fast ones; a kernel may declare it
    flushed: frozenset[str] = frozenset()  # float types whose subnormals may become zero
    truncated: frozenset[str] = frozenset()  # float types that may round in either direction

    # The kernel's part; `kernel` documents these.
    ulp: tuple[tuple[str, float], ...] = ()
    nan: _Nan = "any"
    accumulate: _Accumulator | None = None
    dequantize_first: bool = False
    multiply: _Factor | None = None
    rounding: _Rounding | None = None
    requantization: _Requantization = "float"
    consistent_ties: bool = True
    tolerance: float | None = None

    def limit(self, function: str, float_type: str) -> float:
        """The error in ULP that a function may make when it computes in this type."""
        column = "F16" if float_type in ("F16", "BF16") else "GLSL" if self.glsl else "F32"
        return dict(self.ulp).get(function, ULP_LIMITS[function][column])

    def overridden(self, facts: Mapping[str, Any]) -> "Arithmetic":
        merged = {**facts, "flushed": self.flushed | facts.get("flushed", frozenset())}
        return attrs.evolve(self, **merged)
