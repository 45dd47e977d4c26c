"""Tensors and their descriptions."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import attrs
import numpy as np
import numpy.typing as npt

from kernelproof import blocks
from kernelproof.dtypes import BLOCK, BLOCK_TYPES, Array, DType, as_dtype
from kernelproof.errors import require

Shape: TypeAlias = tuple[int, ...]
MAX_RANK = 6
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-126, 2.0**127  # the normal F32 values
_FLOATS = {dtype.traits.storage for dtype in DType if dtype.is_float}


@attrs.frozen
class TensorInfo:
    """A description of a tensor in which any field may be left for the op to supply."""

    shape: Sequence[int] | None = None
    dtype: str | None = None
    scale: float | Sequence[float] | None = None
    zero_point: int | Sequence[int] | None = None
    channel_axis: int | None = None


def _as_shape(extents: Sequence[int]) -> Shape:
    return tuple(extents)


@attrs.frozen(cache_hash=True)
class TensorSpec:
    """A complete description of a tensor: `real = (stored - zero_point) * scale`.

    Types that are not quantized have scale 1 and zero point 0. With a `channel_axis`, `scale` and
    `zero_point` are tuples with one entry for each index of that axis. The scales of a block type
    are among its stored bytes, so its `scale` is 1 too.
    """

    shape: Shape = attrs.field(converter=_as_shape)
    dtype: DType = attrs.field(converter=as_dtype)
    scale: Any = 1.0
    zero_point: Any = 0
    channel_axis: int | None = None
    block_axis: int = attrs.field(default=-1, repr=False)
    """For a block type: the axis along which its blocks run, counted from the end."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored_shape) * self.dtype.itemsize

    @property
    def stored_shape(self) -> Shape:
        """That of its array. Of a block type: the other axes, and then the bytes of a row."""
        if not self.dtype.is_block:
            return self.shape
        others = list(self.shape)
        count = others.pop(self.block_axis) // BLOCK
        return *others, count * self.dtype.traits.block_bytes

    def stored_axis(self, axis: int) -> int:
        """Where an axis is in `stored_shape`."""
        rank = len(self.shape)
        axis, along = axis % rank, self.block_axis % rank
        return rank - 1 if axis == along else axis - (axis > along)

    def holding(self, stored_shape: Shape) -> "TensorSpec":
        """With the shape that an array of this shape stands for."""
        shape = list(stored_shape)
        if self.dtype.is_block:
            count = shape.pop() // self.dtype.traits.block_bytes
            shape.insert(len(stored_shape) + self.block_axis, count * BLOCK)
        return self.with_shape(shape)

    @property
    def quantization(self) -> tuple[Any, Any]:
        return self.scale, self.zero_point

    def with_shape(self, shape: Sequence[int]) -> "TensorSpec":
        axes = self.channel_axis, self.block_axis
        return TensorSpec(shape, self.dtype, self.scale, self.zero_point, *axes)

    def resized(self, shape: Sequence[int], start: int = 0) -> "TensorSpec":
        """With another shape. Its channels are those from `start` on, over again if need be."""
        if self.channel_axis is None:
            return self.with_shape(shape)
        channels = range(start, start + shape[self.channel_axis])
        scale, zero = (tuple(q[c % len(q)] for c in channels) for q in self.quantization)
        return TensorSpec(shape, self.dtype, scale, zero, self.channel_axis)

    def along_channels(self, values: Any) -> Array:
        """A scale or zero point as an array that broadcasts against the tensor."""
        if self.channel_axis is None:
            return np.asarray(values)
        return np.reshape(values, (-1,) + (1,) * (len(self.shape) - 1 - self.channel_axis))


def describe(
    shape: Sequence[int],
    dtype: Any,
    scale: Any = None,
    zero_point: Any = None,
    channel_axis: int | None = None,
) -> TensorSpec:
    """A `TensorSpec` from what a user gave, checked against the rules for its type."""
    shape, dtype = tuple(int(extent) for extent in shape), as_dtype(dtype)
    require(len(shape) <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes", shape=shape)
    require(min(shape, default=0) >= 0, "extents cannot be negative", shape=shape)
    if not dtype.is_quantized:
        plain = np.ndim(scale) == np.ndim(zero_point) == 0 and channel_axis is None
        require(
            plain and scale in (None, 1) and zero_point in (None, 0),
            "only quantized types have a scale and a zero point",
            dtype=dtype,
            scale=scale,
            zero_point=zero_point,
        )
        return TensorSpec(shape, dtype)
    scale = 1.0 if scale is None and dtype.is_fp8 else scale
    require(scale is not None, "a quantized type needs a scale", dtype=dtype)
    zero_point = 0 if zero_point is None else zero_point
    if channel_axis is None:
        require(dtype != DType.QSYMM8_PER_CHANNEL, "this type needs a channel_axis", dtype=dtype)
        return TensorSpec(shape, dtype, _scale(scale), _zero_point(zero_point, dtype))
    rank = len(shape)
    require(-rank <= channel_axis < rank, "no such axis", channel_axis=channel_axis, shape=shape)
    channels = shape[channel_axis]
    scales = tuple(map(_scale, _per_channel("scale", scale, channels)))
    zeros = tuple(_zero_point(z, dtype) for z in _per_channel("zero_point", zero_point, channels))
    return TensorSpec(shape, dtype, scales, zeros, channel_axis % rank)


def _per_channel(name: str, values: Any, channels: int) -> list[Any]:
    listed: list[Any] = np.ravel(values).tolist()
    require(
        len(listed) in (1, channels),
        f"a per-channel {name} has one value for each channel",
        values=len(listed),
        channels=channels,
    )
    return listed if len(listed) == channels else listed * channels


def _scale(value: Any) -> float:
    require(
        isinstance(value, Real) and _SMALLEST_SCALE <= float(value) <= _LARGEST_SCALE,
        "a scale is one positive, finite number; several need a channel_axis",
        scale=value,
    )
    return float(np.float32(value))


def _zero_point(value: Any, dtype: DType) -> int:
    require(isinstance(value, Integral), "a zero point is one integer", zero_point=value)
    least, greatest = (0, 0) if dtype.is_symmetric else dtype.limits
    rule = "be 0" if dtype.is_symmetric else f"lie in {least}..{greatest}"
    require(least <= value <= greatest, f"a {dtype} zero point must {rule}", zero_point=value)
    return int(value)


def as_stored(values: npt.ArrayLike, dtype: DType) -> Array:
    """Values in a type's storage. Floats are rounded; an integer type must hold them exactly."""
    given = np.asarray(values)
    if given.dtype == dtype.storage:
        return given
    numeric = given.dtype.kind in "biuf" or given.dtype.name in _FLOATS
    require(numeric, "values must be real numbers", found=given.dtype)
    if dtype.is_block:
        are_bytes = np.isin(given, range(256)).all()
        require(are_bytes, f"{dtype} is given as the bytes of its blocks", found=given.dtype)
        return given.astype(np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        stored = given.astype(dtype.storage)
    require(
        dtype.is_float or np.array_equal(stored, given),
        f"{dtype} stores whole numbers in {dtype.limits[0]}..{dtype.limits[1]}",
        found=given.dtype,
    )
    return stored


class Tensor:
    """Stored values with their type and quantization. The type defaults to the array's."""

    __slots__ = ("array", "spec")

    def __init__(
        self,
        array: npt.ArrayLike,
        dtype: str | None = None,
        scale: float | Sequence[float] | Array | None = None,
        zero_point: int | Sequence[int] | Array | None = None,
        channel_axis: int | None = None,
    ) -> None:
        given = np.asarray(array)
        self.spec = describe(given.shape, dtype or given.dtype, scale, zero_point, channel_axis)
        require(not self.dtype.is_block, f"make a tensor of {self.dtype} with Tensor.from_blocks")
        self.array = as_stored(given, self.spec.dtype)

    @classmethod
    def from_blocks(cls, raw: npt.ArrayLike, dtype: str) -> "Tensor":
        """From uint8 of the shape (..., bytes a row), laid out as in GGUF files.

        Its last axis counts the values in a row, and its `array` holds the bytes.
        """
        given, kind = np.asarray(raw), as_dtype(dtype)
        require(kind.is_block, f"the block types are {', '.join(BLOCK_TYPES)}", dtype=kind)
        require(given.dtype == np.uint8, "blocks are given as uint8", found=given.dtype)
        size = kind.traits.block_bytes
        rule = f"the last axis holds whole {kind} blocks of {size} bytes"
        require(given.ndim and given.shape[-1] % size == 0, rule, shape=given.shape)
        return cls.of(given, describe(given.shape, kind).holding(given.shape))

    @classmethod
    def of(cls, array: Array, like: TensorSpec) -> "Tensor":
        """Stored values under the type and quantization of `like`, taken on trust."""
        tensor = cls.__new__(cls)
        tensor.array = np.asarray(array)
        tensor.spec = like if like.stored_shape == array.shape else like.holding(array.shape)
        return tensor

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def scale(self) -> Any:
        return self.spec.scale

    @property
    def zero_point(self) -> Any:
        return self.spec.zero_point

    @property
    def channel_axis(self) -> int | None:
        return self.spec.channel_axis

    def decoded(self) -> Array:
        """The real values of a block type, in float64. Any other type gives its stored values."""
        if not self.dtype.is_block:
            return self.array
        return np.moveaxis(blocks.decoded(self.array, self.dtype), -1, self.spec.block_axis)

    def sliced(self, axis: int, start: int, stop: int) -> "Tensor":
        """A block is never cut, so along the blocks this takes all that the range touches."""
        axis, stored = axis % len(self.shape), self.spec.stored_axis(axis)
        if self.dtype.is_block:
            if stored == self.array.ndim - 1:
                size = self.dtype.traits.block_bytes
                start, stop = start // BLOCK * size, -(-stop // BLOCK) * size
            return Tensor.of(self.array[(*[slice(None)] * stored, slice(start, stop))], self.spec)
        array = self.array[(*[slice(None)] * axis, slice(start, stop))]
        return Tensor.of(array, self.spec.resized(array.shape, start * (axis == self.channel_axis)))

    def __repr__(self) -> str:
        if self.dtype.is_block:
            return f"<Tensor of {self.dtype} blocks that hold {self.decoded()!r}>"
        quantization = f", scale={self.scale}, zero_point={self.zero_point}"
        return f"Tensor({self.array!r}, {self.dtype!r}{quantization * self.dtype.is_quantized})"
