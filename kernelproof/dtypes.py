"""Element types, named as in Arm Compute Library."""

from enum import StrEnum
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from kernelproof.errors import InvalidConfiguration, unknown

Array: TypeAlias = npt.NDArray[Any]


class DType(StrEnum):
    """An element type. It is a string, so `tensor.dtype == "F32"` holds."""

    U8 = "U8"
    S8 = "S8"
    U16 = "U16"
    S16 = "S16"
    U32 = "U32"
    S32 = "S32"
    U64 = "U64"
    S64 = "S64"
    F16 = "F16"
    BF16 = "BF16"
    F32 = "F32"
    F64 = "F64"
    QASYMM8 = "QASYMM8"
    QASYMM8_SIGNED = "QASYMM8_SIGNED"
    QASYMM16 = "QASYMM16"
    QSYMM8 = "QSYMM8"
    QSYMM8_PER_CHANNEL = "QSYMM8_PER_CHANNEL"
    QSYMM16 = "QSYMM16"

    def __repr__(self) -> str:
        return repr(self.value)

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The numpy type of the stored values."""
        if self is DType.BF16:  # the import takes over half a second, which only BF16 should cost
            import ml_dtypes

            storage: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return storage
        return np.dtype(_STORAGE[self])

    @cached_property
    def finfo(self) -> Any:
        """Of a float type, what `numpy.finfo` tells."""
        return (import_module("ml_dtypes") if self is DType.BF16 else np).finfo(self.storage)

    @cached_property
    def itemsize(self) -> int:
        """Bytes per element."""
        return self.storage.itemsize

    @cached_property
    def is_float(self) -> bool:
        return self in ("F16", "BF16", "F32", "F64")

    @cached_property
    def is_quantized(self) -> bool:
        return self.startswith("Q")

    @cached_property
    def is_integer(self) -> bool:
        """Whether this is a plain integer type, neither float nor quantized."""
        return not (self.is_float or self.is_quantized)

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether this is a quantized type whose zero point is always 0."""
        return self.startswith("QSYMM")

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest finite stored value."""
        if self.is_float:
            largest = float(self.finfo.max)
            return -largest, largest
        return int(np.iinfo(self.storage).min), int(np.iinfo(self.storage).max)


def middle_code(dtype: DType) -> int:
    return int(sum(dtype.limits) + 1) // 2


def narrowing(dtype: DType) -> float:
    """The factor on an 8-bit type's scale with which this type spans the same range."""
    return 256.0 ** (1 - dtype.itemsize)


_STORAGE: dict[str, type[np.generic]] = {
    "U8": np.uint8,
    "S8": np.int8,
    "U16": np.uint16,
    "S16": np.int16,
    "U32": np.uint32,
    "S32": np.int32,
    "U64": np.uint64,
    "S64": np.int64,
    "F16": np.float16,
    "F32": np.float32,
    "F64": np.float64,
    "QASYMM8": np.uint8,
    "QASYMM8_SIGNED": np.int8,
    "QASYMM16": np.uint16,
    "QSYMM8": np.int8,
    "QSYMM8_PER_CHANNEL": np.int8,
    "QSYMM16": np.int16,
}
_SPELLINGS = (
    {dtype.lower(): dtype for dtype in DType}
    | {np.dtype(kind).name: DType(n) for n, kind in _STORAGE.items() if not n.startswith("Q")}
    | {"fp16": DType.F16, "half": DType.F16, "fp32": DType.F32, "float": DType.F32}
    | {"fp64": DType.F64, "double": DType.F64, "bfloat16": DType.BF16}
)


def as_dtype(value: Any) -> DType:
    """The type meant by one of our names, in any letter case, or by a numpy type or its name."""
    if isinstance(value, DType):
        return value
    name = np.dtype(value).name if isinstance(value, np.dtype | type) else str(value)
    try:
        return _SPELLINGS[name.strip().lower()]
    except KeyError:
        raise InvalidConfiguration(unknown("type", name, DType)) from None


def bits_of(array: Array) -> Array:
    """The same memory as unsigned integers, which tell apart NaNs and the two zeros."""
    return array.view(f"u{array.dtype.itemsize}")


@cache
def stored_bits(value: int, dtype: DType) -> int:
    """The bit pattern with which a type stores a number."""
    return int(bits_of(np.array(value, dtype.storage)))
