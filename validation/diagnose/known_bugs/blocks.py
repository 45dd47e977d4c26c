"""Wrong ways to read a tensor of a block type. They are tried for every op that takes one."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from kernelproof import blocks
from kernelproof.dtypes import BLOCK, Array, DType
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.conventions import advice
from kernelproof.validation.diagnose.known_bugs.wrong_output import NumericBug, WrongOutput

_Parts: TypeAlias = tuple[Array, Array] | None
_Misreading: TypeAlias = Callable[[Array, Array, DType], _Parts]
"""From the levels of a tensor's codes and the factors of its scales, those that a kernel uses."""
_HALF = BLOCK // 2


def _as_f32(levels: Array, factors: Array, like: TensorSpec) -> Tensor:
    values = np.moveaxis(blocks.scaled(levels, factors), -1, like.block_axis)
    return Tensor(values.astype(np.float32))


def _holding(levels: Array, factors: Array, like: TensorSpec) -> Tensor:
    """In blocks if a type has such codes and scales, since the bounds of those are wider."""
    for dtype in (like.dtype, DType.Q8_0):
        known, scales = np.array(dtype.block_format.levels), blocks.scales_near(factors, dtype)
        has_scales = np.array_equal(blocks.factors_of(scales), factors, equal_nan=True)
        if has_scales and np.isin(levels, known).all():
            order = np.argsort(known)
            codes = order[np.searchsorted(known[order], levels)]
            spec = TensorSpec(like.shape, dtype, block_axis=like.block_axis)
            return Tensor.of(blocks.joined(codes, scales, dtype), spec)
    return _as_f32(levels, factors, like)


def _misread(ways: list[_Misreading], failure: WrongOutput) -> list[Expected]:
    """In one input, or in both factors of a product."""
    places = [index for index, tensor in enumerate(failure.inputs) if tensor.dtype.is_block]
    forms = []
    for way in ways:
        changed = {}
        for index in places:
            tensor, dtype = failure.inputs[index], failure.inputs[index].dtype
            codes, scales = blocks.split(tensor.array, dtype)
            if parts := way(blocks.levels_of(codes, dtype), blocks.factors_of(scales), dtype):
                changed[index] = _holding(*parts, tensor.spec)
        choices = [{index: changed[index]} for index in changed] + [changed] * (len(changed) > 1)
        for chosen in choices:
            inputs = [chosen.get(index, tensor) for index, tensor in enumerate(failure.inputs)]
            if not inputs[places[-1]].dtype.is_block:  # blocks cannot meet plain weights
                inputs = [Tensor(t.decoded(), "F32") if t.dtype.is_block else t for t in inputs]
            forms.append(failure.redo(inputs=inputs))
    return forms


def _nibbles_in(order: Array, levels: Array, factors: Array, dtype: DType) -> _Parts:
    moved = levels.reshape(*factors.shape, BLOCK)[..., order].reshape(levels.shape)
    return (moved, factors) if dtype.block_format.code_bits == 4 else None


def _of_type(
    only: DType, levels: Callable[[Array], Array] = np.asarray, factor: float = 1
) -> _Misreading:
    return lambda own, factors, dtype: (levels(own), factors * factor) if dtype is only else None


def _of_scales(change: Callable[[Array], Array]) -> _Misreading:
    return lambda levels, factors, _: (levels, change(factors)) if factors.size else None


def _as_integers(levels: Array) -> Array:
    """A sign and a magnitude of three bits, in place of what these stand for in E2M1."""
    sizes = DType.MXFP4.block_format.levels[:8]
    return np.asarray(np.copysign(np.searchsorted(sizes, np.abs(levels)), levels))


def _from_before(factors: Array, keep: slice | int) -> Array:
    """The blocks of each row, apart from those to keep, get the scale of the one before."""
    moved = np.roll(factors, 1, axis=-1)
    moved[..., keep] = factors[..., keep]
    return moved


def _with_last(factors: Array, value: float) -> Array:
    return np.where(np.arange(factors.shape[-1]) == factors.shape[-1] - 1, value, factors)


def _without_tail(step: int, factors: Array) -> Array:
    count = factors.shape[-1]
    return np.where(np.arange(count) < count - count % step, factors, 0.0)


def _shared(step: int, factors: Array) -> Array:
    return factors[..., np.arange(factors.shape[-1]) // step * step]


def _flushed(levels: Array, factors: Array, dtype: DType) -> _Parts:
    least = 2.0**-126 if dtype is DType.MXFP4 else 2.0**-14
    return levels, np.where(np.abs(factors) < least, 0.0, factors)


def _quantizes_activations(failure: WrongOutput) -> Expected | None:
    """As ggml does it. The bound of the fact itself is too wide to tell anything."""
    x, *others = failure.inputs
    applies = x.dtype.is_float and others and others[0].dtype.is_block
    if not applies or failure.arithmetic.quantize_activations:
        return None
    values = x.array.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // BLOCK, BLOCK)
    steps = np.abs(values).max(-1, keepdims=True) / np.float32(127)
    inexact = np.nan_to_num(values * (1 / steps), posinf=0, neginf=0)
    codes = np.trunc(inexact + np.copysign(0.5, inexact)).astype(np.int8).reshape(x.shape)
    raw = blocks.joined(codes, blocks.scales_near(steps[..., 0], DType.Q8_0), DType.Q8_0)
    return failure.redo(inputs=[Tensor.from_blocks(raw, DType.Q8_0), *others])


_places = np.arange(BLOCK)
_WAYS: dict[str, list[_Misreading]] = {
    "takes a byte's two nibbles for neighbouring values, though they lie 16 apart": [
        partial(_nibbles_in, _places // 2 + _HALF * ((_places + high) % 2)) for high in (0, 1)
    ],
    "swaps the low and the high nibbles": [partial(_nibbles_in, _places ^ _HALF)],
    "leaves out the offset of 8": [_of_type(DType.Q4_0, lambda levels: levels + 8)],
    "subtracts 7 from the codes, not 8": [_of_type(DType.Q4_0, lambda levels: levels + 1)],
    "reads the nibbles as two's complement, not with an offset of 8": [
        _of_type(DType.Q4_0, lambda levels: levels % 16 - 8)
    ],
    "takes the signed codes of Q8_0 for unsigned ones": [
        _of_type(DType.Q8_0, lambda levels: levels % 256)
    ],
    "reads E2M1 codes as integers": [_of_type(DType.MXFP4, _as_integers, f) for f in (1, 0.5)],
    "doubles MXFP4 values, as with an E8M0 bias of 126 or ggml's table without its halved scale": [
        _of_type(DType.MXFP4, factor=2)
    ],
    "halves MXFP4 values, as with an E8M0 bias of 128": [_of_type(DType.MXFP4, factor=0.5)],
    "uses a row's first scale for all its blocks": [_of_scales(partial(_shared, 1 << 40))],
    "uses one scale for several blocks": [_of_scales(partial(_shared, n)) for n in (2, 4, 8)],
    "uses the first row's scales for all rows": [
        _of_scales(lambda f: np.broadcast_to(f[..., :1, :] if f.ndim > 1 else f, f.shape))
    ],
    "uses the scale of a neighbouring block": [
        _of_scales(partial(_from_before, keep=0)),
        _of_scales(lambda factors: _from_before(factors[..., ::-1], keep=0)[..., ::-1]),
        *(_of_scales(partial(np.roll, shift=shift, axis=-1)) for shift in (1, -1)),
    ],
    "loses the last block's scale": [
        _of_scales(partial(_from_before, keep=slice(-1))),
        _of_scales(partial(_with_last, value=1)),
    ],
    "drops the last block of each row": [_of_scales(partial(_with_last, value=0))],
    "drops the blocks after the last whole group of blocks": [
        _of_scales(partial(_without_tail, step)) for step in (2, 4, 8, 16)
    ],
    "ignores the sign of a scale": [_of_scales(np.abs)],
    "takes subnormal scales for zero (see `flush_subnormals`)": [_flushed],
}
BUGS: dict[str, NumericBug] = {words: partial(_misread, ways) for words, ways in _WAYS.items()} | {
    f"rounds its activations to Q8_0 {advice('quantize_activations=True')}": _quantizes_activations
}
