"""How accurately a kernel computes: its device's guarantees, overridden by its declared facts."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

import attrs
import numpy as np

from kernelproof.dtypes import DType, as_dtype

# Error limits in ULP, for a function that is computed in 16, 32 or 64 bits; 0.5 is correctly
# rounded. From OpenCL's "Relative Error as ULPs", GLSL ES's "Range and Precision" and, for mediump,
# its conformance tests (dEQP). The reference adds the errors that depend on the operand.
# fmt: off
ULP_LIMITS: Mapping[str, tuple[tuple[float, ...], ...]] = {
    #         OpenCL            OpenCL, embedded  GLSL mediump, highp
    "add":   ((0.5, 0.5, 0.5),  (0.5, 0.5, 0.5),  (0.5, 0.5)),
    "mul":   ((0.5, 0.5, 0.5),  (0.5, 0.5, 0.5),  (0.5, 0.5)),
    "div":   ((1,   2.5, 0.5),  (1,   3,   3),    (2.5, 2.5)),
    "sqrt":  ((1.5, 3,   0.5),  (1.5, 4,   4),    (4.5, 4.5)),
    "rsqrt": ((1,   2,   2),    (1,   4,   4),    (2,   2)),
    "pow":   ((4,   16,  16),   (5,   16,  16),   (2,   3)),
    "exp":   ((2,   3,   3),    (3,   4,   4),    (2,   3)),
    "log":   ((2,   3,   3),    (3,   4,   4),    (2,   3)),
    "sin":   ((2,   4,   4),    (2,   4,   4),    (2,   4)),
    "cos":   ((2,   4,   4),    (2,   4,   4),    (2,   4)),
    "tanh":  ((2,   5,   5),    (3,   5,   5),    (4.5, 4.5)),
    "erf":   ((4,   16,  16),   (4,   16,  16),   (4,   16)),
}
# fmt: on
_ITEMSIZES = (2, 4, 8)

COMPUTE_TYPES = tuple(dtype for dtype in DType if dtype.traits.computed_in)
NARROW_TYPES = tuple(dtype for dtype in COMPUTE_TYPES if dtype.itemsize < DType.F32.itemsize)

_Nan = Literal["propagate", "ignore", "any"]
_Rounding = Literal["even", "away", "up"]
_Requantization = Literal["float", "fixed"]
_Divisor = Literal["padded", "window"]
_QuantizedPad = Literal["zero_point", "code_0"]
_MaxStart = Literal["-inf", "lowest"]
_Ties = Literal["any", "first", "last"]
CHOICES: Mapping[str, tuple[str, ...]] = {
    "nan": get_args(_Nan),
    "accumulate": tuple(map(str, COMPUTE_TYPES)),
    "multiply": (*map(str, NARROW_TYPES), "TF32"),
    "rounding": get_args(_Rounding),
    "requantization": get_args(_Requantization),
    "divisor": get_args(_Divisor),
    "quantized_pad": get_args(_QuantizedPad),
    "max_start": get_args(_MaxStart),
    "ties": get_args(_Ties),
}


# Such a type, as BF16, is widened to F32 by a shift, so its subnormals are F32's.
_OF_F32_RANGE = frozenset(
    dtype.value
    for dtype in DType
    if dtype.traits.encoding and dtype.traits.encoding.min_exponent == np.finfo(np.float32).minexp
)


def _flushed_together(flushed: Iterable[str]) -> frozenset[str]:
    types = frozenset(flushed)
    return types | _OF_F32_RANGE if DType.F32 in types else types


@attrs.frozen(cache_hash=True)
class Arithmetic:
    """What bounds are derived from. The defaults are IEEE 754 with OpenCL's function limits."""

    # The device's part.
    glsl: bool = False  # GLSL's limits apply, and NaN need not be made or passed on
    embedded: bool = False  # the limits of OpenCL's embedded profile apply
    fast_math: bool = False  # exp, log and division are a GPU's fast ones; a kernel may declare it
    # Float types whose subnormals may become zero.
    flushed: frozenset[str] = attrs.field(default=frozenset(), converter=_flushed_together)
    truncated: frozenset[str] = frozenset()  # float types that may round in either direction

    # The kernel's part; `kernel` documents these.
    ulp: tuple[tuple[str, str | None, float], ...] = ()  # function, type or None for F32 and F64
    nan: _Nan = "any"
    accumulate: str | None = None
    fp8_accumulate: Literal["FP22"] | None = None  # declared as `accumulate`, but for FP8 alone
    promote_every: int | None = None
    dequantize_first: bool = False
    quantize_activations: bool = False
    multiply: str | None = None
    rounding: _Rounding | None = None
    requantization: _Requantization = "float"
    consistent_ties: bool = True
    tolerance: float | None = None

    # The kernel's conventions. They change the right result, and widen no bound.
    divisor: _Divisor = "padded"
    quantized_pad: _QuantizedPad = "zero_point"
    round_before_requantizing: bool = False
    max_start: _MaxStart = "-inf"
    ties: _Ties = "any"

    def limit(self, function: str, float_type: str) -> float:
        """The error that a function may make when it is computed in this type, in its ULP."""
        dtype = as_dtype(float_type)
        for name, declared_type, limit in self.ulp:
            applies = declared_type == dtype if declared_type else dtype.itemsize >= 4
            if name == function and applies:
                return limit
        full, embedded, glsl = ULP_LIMITS[function]
        limits = (*glsl, full[-1]) if self.glsl else embedded if self.embedded else full
        return limits[_ITEMSIZES.index(dtype.itemsize)]

    def overridden(self, facts: Mapping[str, Any]) -> "Arithmetic":
        merged = {**facts, "flushed": self.flushed | facts.get("flushed", frozenset())}
        return attrs.evolve(self, **merged)
