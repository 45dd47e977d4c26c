import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.attention import CORNERS, Attention
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.interval import where
from kernelproof.reference.ops.attention import attention
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.variants import (
    Arguments,
    on_other_arguments,
    with_values,
)

_BLOCKS = (4, 8, 16, 32, 64, 128, 256)
_MOST_SCORES = 1 << 20


def _tensor_like(other: Tensor, values: Array) -> Tensor:
    return Tensor.of(values.astype(other.array.dtype), TensorSpec(values.shape, other.dtype))


def _bias(seen: Array, mask: tuple[Tensor, ...]) -> Array:
    return np.where(seen, mask[0].array.astype(float) if mask else 0, -np.inf)


def _seeing(
    change: Callable[[Attention, int, int], Array | None],
    op: Attention,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *mask: Tensor,
) -> Arguments:
    """`change(op, s, t)` says which keys each query sees."""
    s, t = q.shape[2], k.shape[2]
    if s * t > _MOST_SCORES or (seen := change(op, s, t)) is None:
        return None
    return op.replace(causal=None, window=None), q, k, v, _tensor_like(q, _bias(seen, mask))


def _moved_edges(earlier: int, later: int, op: Attention, s: int, t: int) -> Array | None:
    (first, last), offsets = op.band(s, t), np.arange(t) - np.arange(s)[:, None]
    applies = op.window if earlier else op.causal
    return (offsets >= first - earlier) & (offsets <= last + later) if applies else None


def _stopping_at(block: int | None, op: Attention, s: int, t: int) -> Array | None:
    kept = t - (t % block if block else 1)
    return op.visible(s, t) & (np.arange(t) < kept) if kept < t else None


def _spare_lanes(
    block: int, op: Attention, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor
) -> Arguments:
    s, t = q.shape[2], k.shape[2]
    if not t % block or s * t > _MOST_SCORES:
        return None
    rows = [(0, 0), (0, 0), (0, -t % block), (0, 0)]
    k, v = (_tensor_like(x, np.pad(x.array, rows)) for x in (k, v))
    bias = _bias(op.visible(s, t), mask)
    bias = np.pad(bias, [(0, 0)] * (bias.ndim - 1) + [rows[2]])
    reached = np.arange(k.shape[2]) <= np.arange(s)[:, None] + op.band(s, t)[1]
    bias = np.where(reached | (not op.causal), bias, -np.inf)
    return op.replace(causal=None, window=None), q, k, v, _tensor_like(q, bias)


def _heads_in_turn(op: Attention, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Arguments:
    heads = np.arange(q.shape[1]) % k.shape[1]
    return op, q, *(_tensor_like(x, x.array[:, heads]) for x in (k, v)), *mask


def _first_item(indices: tuple[int, ...], op: Attention, *inputs: Tensor) -> Arguments:
    return op, *(
        with_values(x, np.broadcast_to(x.array[:1], x.shape))
        if index in indices and len(x.shape) == 4
        else x
        for index, x in enumerate(inputs)
    )


def _other_corner(op: Attention, *inputs: Tensor) -> Arguments:
    other = op.causal and CORNERS[1 - CORNERS.index(op.causal)]
    return op.replace(causal=other), *inputs


def _with(op: Attention, *inputs: Tensor, **parameters: Any) -> Arguments:
    return op.replace(**parameters), *inputs


def _narrows_q(base: float, op: Attention, q: Tensor, *others: Tensor) -> Arguments:
    """`base` is that of the kernel's exponential, whose logarithm it folds into the scale."""
    if q.dtype.itemsize > 2:
        return None
    scaled = q.array.astype(float) * op.scale_for(q.shape[-1]) / math.log(base)
    return op.replace(score_scale=math.log(base)), _tensor_like(q, scaled), *others


Weights = Callable[[Array, Array], tuple[Array, Array] | None]
"""From the logits and the queries' maxima: the weights of the values, and those of the divisor."""


def _logits_and_values(
    op: Attention, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor
) -> tuple[Array, Array] | None:
    (b, h, s, d), (_, g, t, _) = q.shape, k.shape
    if not 0 < b * h * s * t <= _MOST_SCORES:
        return None
    keys, values = (x.array.astype(float).repeat(h // g, 1) for x in (k, v))
    scores = q.array.astype(float) @ keys.swapaxes(-1, -2) * op.scale_for(d)
    scores = op.softcap * np.tanh(scores / op.softcap) if op.softcap else scores
    return scores + _bias(op.visible(s, t), mask), values


def _weighing(weights: Weights, calc: Calculator, op: Attention, *tensors: Any) -> Any:
    """A wrong softmax. Where it changes a result, that has about the errors of the right one."""
    if not (given := _logits_and_values(op, *tensors[:-1])):
        return None
    logits, values = given
    if not (pair := weights(logits, logits.max(-1, keepdims=True))):
        return None
    total = pair[1].sum(-1, keepdims=True)
    wrong = pair[0] @ values / np.where(total == 0, 1, total)
    right: Any = attention(calc, op, *tensors).real
    error = (right.hi - right.lo) / 2 + 4 * calc.unit_roundoff * np.abs(wrong - right.exact)
    unchanged = (right.lo <= wrong) & (wrong <= right.hi) | right.free
    return where(unchanged, right, calc.exact(wrong).widened(error))


def _narrows_the_sums(block: int, calc: Calculator, op: Attention, *tensors: Any) -> Any:
    """The bounds under `accumulate` admit anything on a long cache, so they cannot name this."""
    given = tensors[0].dtype.itemsize == 2 and _logits_and_values(op, *tensors[:-1])
    if not given or given[0].shape[-1] < 4 * block:
        return None
    (logits, values), narrowed = given, calc.narrowest.round
    peak, total, sums = np.array(-np.inf), np.array(0.0), np.array(0.0)
    for start in range(0, logits.shape[-1], block):
        own = logits[..., start : start + block]
        higher = np.maximum(peak, own.max(-1, keepdims=True))
        fading, powers = _powers(peak, higher), _powers(own, higher)
        sums = narrowed(sums * fading + narrowed(powers) @ values[..., start : start + block, :])
        peak, total = higher, total * fading + powers.sum(-1, keepdims=True)
    return calc.within_ulp(sums / np.where(total == 0, 1, total), 1)


def _powers(logits: Array, peak: Array) -> Array:
    return np.asarray(np.exp(logits - np.where(peak == -np.inf, 0, peak)))


def _nan_where(rows: Any, logits: Array, peak: Array) -> tuple[Array, Array] | None:
    powers = np.where(rows, np.nan, _powers(logits, peak))
    return (powers, powers) if rows.any() else None


def _hidden_start(block: int, logits: Array, peak: Array) -> tuple[Array, Array] | None:
    return _nan_where(np.isneginf(logits[..., :block]).all(-1, keepdims=True), logits, peak)


def _unshifted(logits: Array, _peak: Array) -> tuple[Array, Array]:
    powers = np.exp(logits.astype(np.float32))
    total = powers.sum(-1, keepdims=True)
    powers = np.where(np.isinf(total) | (total == 0), np.nan, powers.astype(float))
    return powers, powers


def _not_rescaled(block: int, logits: Array, peak: Array) -> tuple[Array, Array] | None:
    t = logits.shape[-1]
    block_ends = np.minimum(np.arange(t) // block * block + block, t) - 1
    running = np.maximum.accumulate(logits, -1)[..., block_ends]
    return (_powers(logits, running), _powers(logits, peak)) if t > block else None


_CHANGES = {
    "anchors the causal mask at the other corner": _other_corner,
    "ignores `causal`": partial(_with, causal=None, window=None),
    "ignores `window`": partial(_with, window=None),
    "ignores `softcap`": partial(_with, softcap=None),
    "ignores `score_scale`": partial(_with, score_scale=None),
    "does not scale the scores": partial(_with, score_scale=1),
    "ignores the mask": lambda op, *inputs: (op, *inputs[:3]),
    "hides a query's own key": partial(_seeing, partial(_moved_edges, 0, -1)),
    "lets a query see the next key": partial(_seeing, partial(_moved_edges, 0, 1)),
    "has a window that is one key too long": partial(_seeing, partial(_moved_edges, 1, 0)),
    "has a window that is one key too short": partial(_seeing, partial(_moved_edges, -1, 0)),
    "drops the last key": partial(_seeing, partial(_stopping_at, None)),
    "drops the keys after the last whole block": [
        partial(_seeing, partial(_stopping_at, block)) for block in _BLOCKS
    ],
    "counts the spare places of the last block as keys of zeros": [
        partial(_spare_lanes, block) for block in _BLOCKS
    ],
    "gives query head i the key head i % g, not i // (h / g)": _heads_in_turn,
    "reads the first item's keys, values or mask for the whole batch": [
        partial(_first_item, indices) for indices in ((1, 2), (1,), (2,), (3,))
    ],
    "rounds the scaled q to the tensors' type (see `multiply`)": [
        partial(_narrows_q, base) for base in (math.e, 2)
    ],
}
KNOWN_BUGS = {
    **on_other_arguments(attention, _CHANGES),
    "gives NaN, not zeros, for a query that sees no key": partial(
        _weighing, lambda logits, peak: _nan_where(peak == -np.inf, logits, peak)
    ),
    "takes exp(-inf - -inf) where the first block of keys is hidden": [
        partial(_weighing, partial(_hidden_start, block)) for block in (1, *_BLOCKS)
    ],
    "does not subtract the maximum": partial(_weighing, _unshifted),
    "rounds the sum of values to the tensors' type after each block (see `accumulate`)": [
        partial(_narrows_the_sums, block) for block in _BLOCKS[2:]
    ],
    "does not rescale the sum of values when the maximum rises": [
        partial(_weighing, partial(_not_rescaled, block)) for block in (1, *_BLOCKS)
    ],
}
