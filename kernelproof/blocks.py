"""The bytes of the block types, as GGUF files store them.

A block is a scale and then the codes of 32 values. Each function here takes rows of whole blocks
along the last axis.
"""

from typing import Any

import numpy as np

from kernelproof.dtypes import BLOCK, Array, DType

_E8M0_BIAS = 127


def split(raw: Array, dtype: DType) -> tuple[Array, Array]:
    """The codes, one for each value, and the scales, one for each block, as they are stored."""
    format, size = dtype.block_format, dtype.traits.block_bytes
    count = raw.shape[-1] // size
    blocks = raw.reshape(*raw.shape[:-1], count, size)
    scale_bytes = np.dtype(format.scale).itemsize
    scales = blocks[..., :scale_bytes].copy().view(format.scale)[..., 0]
    codes = blocks[..., scale_bytes:]
    if format.code_bits == 4:  # the low nibbles are the first half of the block
        codes = np.concatenate([codes & 15, codes >> 4], axis=-1)
    return codes.astype(format.code).reshape(*raw.shape[:-1], count * BLOCK), scales


def joined(codes: Array, scales: Array, dtype: DType) -> Array:
    """The bytes that `split` takes apart."""
    format = dtype.block_format
    parts: Array = codes.astype(np.uint8).reshape(*scales.shape, BLOCK)
    if format.code_bits == 4:
        parts = parts[..., : BLOCK // 2] | parts[..., BLOCK // 2 :] << 4
    heads = np.array(scales[..., None], format.scale, order="C").view(np.uint8)
    row = scales.shape[-1] * dtype.traits.block_bytes
    return np.concatenate([heads, parts], axis=-1).reshape(*scales.shape[:-1], row)


def levels_of(codes: Array, dtype: DType) -> Array:
    """What the codes stand for in a block whose scale is 1."""
    levels = np.array(dtype.block_format.levels, np.float64)
    return np.asarray(levels[codes.view(np.uint8)])


def factors_of(scales: Array) -> Array:
    """What stored scales stand for. An E8M0 byte of 255 is 2^128 here, as it is in ggml."""
    if scales.dtype == np.uint8:
        return np.asarray(np.ldexp(1.0, scales.astype(np.int32) - _E8M0_BIAS))
    return scales.astype(np.float64)


def scales_near(factors: Any, dtype: DType) -> Array:
    """Stored scales for these numbers. E8M0 keeps only the exponent that they have in F32."""
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype.block_format.scale == "uint8":
            return np.asarray(np.asarray(factors, np.float32).view(np.uint32) >> 23, np.uint8)
        return np.asarray(factors).astype(dtype.block_format.scale)


def unscaled(signs: Array, dtype: DType) -> Array:
    """The bytes of blocks that hold these values of 1, 0 and -1 at a scale of 1."""
    codes = np.array([dtype.block_format.levels.index(sign) for sign in (-1, 0, 1)])
    ones = scales_near(np.ones((*signs.shape[:-1], signs.shape[-1] // BLOCK)), dtype)
    return joined(codes[signs.astype(np.intp) + 1], ones, dtype)


def scaled(levels: Array, factors: Array) -> Array:
    """Each level times the factor of its block."""
    with np.errstate(invalid="ignore"):  # 0 times an infinite scale
        products = levels.reshape(*factors.shape, BLOCK) * factors[..., None]
    return np.asarray(products.reshape(levels.shape))


def decoded(raw: Array, dtype: DType) -> Array:
    """The real values, which float64 holds exactly."""
    codes, scales = split(raw, dtype)
    return scaled(levels_of(codes, dtype), factors_of(scales))
