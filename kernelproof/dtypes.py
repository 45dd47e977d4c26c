"""Element types, named as in Arm Compute Library. A type is one row of `DType`."""

from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from kernelproof.errors import InvalidConfiguration, unknown

Array: TypeAlias = npt.NDArray[Any]
BLOCK = 32
"""The values in one block of a block type."""


@attrs.frozen
class FloatEncoding:
    """The values of a binary float type. The defaults are those of IEEE 754."""

    precision: int
    """Bits of the significand, with the implied one."""
    min_exponent: int
    max_exponent: int
    largest: float = attrs.field()
    has_infinity: bool = True
    has_nan: bool = True

    @largest.default
    def _all_ones(self) -> float:
        return 2.0**self.max_exponent * (2 - 2.0 ** (1 - self.precision))


@attrs.frozen
class BlockFormat:
    """A block type's real value is the level of its code times the scale of its block."""

    levels: tuple[float, ...]
    """By the bits of a code."""
    scale: str
    """The numpy type of a stored scale: an F16, or a byte that holds an E8M0 exponent."""
    code: str = "uint8"
    zero_point: int = 0
    """The code of real zero, which kernels may subtract from their sums and not from each code."""

    @property
    def code_bits(self) -> int:
        return (len(self.levels) - 1).bit_length()


@attrs.frozen
class Traits:
    kind: Literal["integer", "float", "quantized", "blocks", "boolean"]
    storage: str
    """The numpy type of the stored values, by its name in `module`."""
    block_bytes: int
    """The bytes of one value, or of one block of a block type."""
    encoding: FloatEncoding | None = None
    block_format: BlockFormat | None = None
    module: str = "numpy"
    computed_in: bool = False
    """Whether kernels do arithmetic in this type, rather than only store values in it."""
    symmetric: bool = False
    per_channel: bool = False
    aliases: tuple[str, ...] = ()


def _float(storage: str, size: int, encoding: FloatEncoding, *aliases: str, **more: Any) -> Traits:
    return Traits("float", storage, size, encoding, aliases=aliases, **more)


def _fp8(storage: str, encoding: FloatEncoding, *aliases: str) -> Traits:
    """An 8-bit float of the OCP specification. Its codes are floats, and it has a scale."""
    spellings = (storage, *aliases)
    return Traits(
        "quantized", storage, 1, encoding, module="ml_dtypes", symmetric=True, aliases=spellings
    )


def _blocks(size: int, levels: Iterable[float], scale: str, **more: Any) -> Traits:
    return Traits("blocks", "uint8", size, block_format=BlockFormat(tuple(levels), scale, **more))


_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


class DType(StrEnum):
    """An element type. It equals its name, and the same type in numpy or torch or by their names.

    A type of integer codes equals only its own name, since codes are not values. Put an integer
    type to the left of a `numpy.dtype`, which would read "U8" or "S32" as a string type.
    """

    traits: Traits

    # fmt: off
    U8 = "U8", Traits("integer", "uint8", 1)
    S8 = "S8", Traits("integer", "int8", 1)
    U16 = "U16", Traits("integer", "uint16", 2)
    S16 = "S16", Traits("integer", "int16", 2)
    U32 = "U32", Traits("integer", "uint32", 4)
    S32 = "S32", Traits("integer", "int32", 4)
    U64 = "U64", Traits("integer", "uint64", 8)
    S64 = "S64", Traits("integer", "int64", 8)
    F16 = "F16", _float("float16", 2, FloatEncoding(11, -14, 15), "fp16", "half", computed_in=True)
    BF16 = "BF16", _float(
        "bfloat16", 2, FloatEncoding(8, -126, 127), module="ml_dtypes", computed_in=True)
    F32 = "F32", _float(
        "float32", 4, FloatEncoding(24, -126, 127), "fp32", "float", computed_in=True)
    F64 = "F64", _float(
        "float64", 8, FloatEncoding(53, -1022, 1023), "fp64", "double", computed_in=True)
    QASYMM8 = "QASYMM8", Traits("quantized", "uint8", 1)
    QASYMM8_SIGNED = "QASYMM8_SIGNED", Traits("quantized", "int8", 1)
    QASYMM16 = "QASYMM16", Traits("quantized", "uint16", 2)
    QSYMM8 = "QSYMM8", Traits("quantized", "int8", 1, symmetric=True)
    QSYMM8_PER_CHANNEL = "QSYMM8_PER_CHANNEL", Traits(
        "quantized", "int8", 1, symmetric=True, per_channel=True)
    QSYMM16 = "QSYMM16", Traits("quantized", "int16", 2, symmetric=True)
    BOOL = "BOOL", Traits("boolean", "bool", 1)
    F8E4M3 = "F8E4M3", _fp8(
        "float8_e4m3fn", FloatEncoding(4, -6, 8, 448.0, has_infinity=False), "e4m3")
    F8E5M2 = "F8E5M2", _fp8("float8_e5m2", FloatEncoding(3, -14, 15), "e5m2")
    Q8_0 = "Q8_0", _blocks(34, (*range(128), *range(-128, 0)), "<f2", code="int8")
    Q4_0 = "Q4_0", _blocks(18, range(-8, 8), "<f2", zero_point=8)
    MXFP4 = "MXFP4", _blocks(17, (*_E2M1, *(-level for level in _E2M1)), "uint8")
    # fmt: on

    def __new__(cls, name: str, traits: Any = None) -> "DType":
        member = str.__new__(cls, name)
        member._value_, member.traits = name, traits
        return member

    def __repr__(self) -> str:
        return repr(self.value)

    def __eq__(self, other: object) -> bool:
        if type(other) is DType:
            return self is other
        try:
            return self is _meant_by(other)
        except TypeError:  # it cannot be hashed, so it is no type
            return False

    def __ne__(self, other: object) -> bool:
        return not self.__eq__(other)

    __hash__ = str.__hash__

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The numpy type of the stored values."""
        # ml_dtypes takes over half a second to import, which only its own types should cost.
        storage: np.dtype[Any] = np.dtype(
            getattr(import_module(self.traits.module), self.traits.storage)
        )
        return storage

    @cached_property
    def finfo(self) -> Any:
        """Of a float type, what `numpy.finfo` tells."""
        return import_module(self.traits.module).finfo(self.storage)

    @cached_property
    def itemsize(self) -> int:
        """The size of `storage` in bytes."""
        return 1 if self.is_block else self.traits.block_bytes

    @cached_property
    def is_block(self) -> bool:
        """Whether its tensors are stored as bytes, in blocks that each hold their own scale."""
        return self.traits.kind == "blocks"

    @cached_property
    def block_format(self) -> BlockFormat:
        assert self.traits.block_format
        return self.traits.block_format

    @cached_property
    def is_float(self) -> bool:
        """Whether the stored values are floats. Those of an FP8 type are also quantized."""
        return self.traits.kind == "float" or self.is_fp8

    @cached_property
    def is_fp8(self) -> bool:
        return self.traits.storage.startswith("float8")

    @cached_property
    def is_extra(self) -> bool:
        """Whether only the ops and the kernels that name this type are given it."""
        return self.is_fp8 or self.is_block

    @cached_property
    def is_quantized(self) -> bool:
        return self.traits.kind == "quantized"

    @cached_property
    def is_integer(self) -> bool:
        """Whether this is a plain integer type, neither float nor quantized."""
        return self.traits.kind == "integer"

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether this is a quantized type whose zero point is always 0."""
        return self.traits.symmetric

    @cached_property
    def is_per_channel(self) -> bool:
        """Whether this is a quantized type that must have a scale for each channel."""
        return self.traits.per_channel

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest finite stored value, or the codes of a block type."""
        if format := self.traits.block_format:
            least = int(np.iinfo(format.code).min)
            return least, least + len(format.levels) - 1
        if encoding := self.traits.encoding:
            return -encoding.largest, encoding.largest
        if self is DType.BOOL:
            return 0, 1
        return int(np.iinfo(self.storage).min), int(np.iinfo(self.storage).max)


BLOCK_TYPES = tuple(dtype for dtype in DType if dtype.is_block)


def middle_code(dtype: DType) -> int:
    return int(sum(dtype.limits) + 1) // 2


def narrowing(dtype: DType) -> float:
    """The factor on an 8-bit type's scale with which this type spans the same range."""
    return 256.0 ** (1 - dtype.itemsize)


_SPELLINGS = {d.traits.storage: d for d in DType if not (d.is_quantized or d.is_block)} | {
    spelling: dtype for dtype in DType for spelling in (dtype.lower(), *dtype.traits.aliases)
}


def _name_of(value: Any) -> str:
    if isinstance(value, np.dtype | type):
        with suppress(TypeError):  # an abstract type, such as np.floating
            return np.dtype(value).name
    return str(value).removeprefix("torch.")


@lru_cache(maxsize=256, typed=True)  # typed, since a numpy type equals its own names
def _meant_by(value: Any) -> DType | None:
    return _SPELLINGS.get(_name_of(value).strip().lower())


def as_dtype(value: Any) -> DType:
    """The type meant by one of our names, in any letter case, or by numpy's or torch's type."""
    if type(value) is DType:
        return value
    dtype = _meant_by(_name_of(value))
    if dtype is None and _name_of(value).strip().lower() in ("fp8", "f8", "float8"):
        raise InvalidConfiguration(f"{value} may be either of two types; write F8E4M3 or F8E5M2")
    if dtype is None:
        raise InvalidConfiguration(unknown("type", _name_of(value), DType))
    return dtype


def bits_of(array: Array) -> Array:
    """The same memory as unsigned integers, which tell apart NaNs and the two zeros."""
    return array.view(f"u{array.dtype.itemsize}")


@cache
def stored_bits(value: int, dtype: DType) -> int:
    """The bit pattern with which a type stores a number."""
    return int(bits_of(np.array(value, dtype.storage)))
