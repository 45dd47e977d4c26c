"""Attention. docs/transformer-ops.md derives its bounds.

The kernel's running maximum is not known, and so neither is the size of its weights when it rounds
them. Their errors are therefore relative ones, and not steps of `calc`.
"""

import math
from operator import itemgetter
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.attention import Attention
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import FORMATS, Format, gamma
from kernelproof.reference.bounds.images import image
from kernelproof.reference.bounds.interval import (
    Interval,
    anywhere,
    concatenated,
    either,
    everywhere,
    where,
)

_SCORES_AT_ONCE = 1 << 20
_SCORES_IN_CACHE, _FEWEST_QUERIES = 1 << 17, 32
# The scale may be rounded itself, and be applied in two halves: one to q and one to k.
_SCALING_ROUNDINGS = 6
# Adding the mask, log2(e) and its product, subtracting the maximum, and four in a fast exponential.
_EXPONENT_ROUNDINGS = 8
_MEANINGLESS = 8.0  # with this error in its exponent, a weight may overflow F16


def attention(calc: Calculator, op: Attention, *tensors: Any) -> Expected:
    *inputs, output = tensors
    (b, h, s, _), (_, g, t, _) = inputs[0].shape, inputs[1].shape
    if not (output.size and t):
        return calc.store(calc.exact(np.zeros(output.shape)), output)

    def by_group(array: Array) -> Array:
        return array.reshape(b, g, -1, *array.shape[2:])

    q, k, v = (calc.load(tensor).moved(by_group) for tensor in inputs[:3])
    k = k.moved(lambda keys: keys.swapaxes(-1, -2))
    mask = by_group(np.broadcast_to(inputs[3].array if inputs[3:] else 0, (b, h, s, t)))
    if calc.skips(k) and (quick := _quickly(calc, op, q, k, v, mask if inputs[3:] else None)):
        return calc.store(quick.moved(lambda a: a.reshape(output.shape)), output)
    parts, step = [], max(_SCORES_AT_ONCE // (b * h * t), 1)
    for start in range(0, s, step):
        queries = slice(start, start + step)
        scores, error = _scores(calc, op, q.moved(itemgetter((..., queries, slice(None)))), k)
        bias = np.where(op.visible(s, t, queries), mask[..., queries, :].astype(float), -np.inf)
        parts.append(_average(calc, *_capped(calc, op, scores, error), bias, v))
    return calc.store(concatenated(parts, -2).moved(lambda a: a.reshape(output.shape)), output)


def _quickly(
    calc: Calculator, op: Attention, q: Interval, k: Interval, v: Interval, mask: Array | None
) -> Interval | None:
    """Narrower ranges, in which all weights of a row have the least error that any of them has.

    It takes a few queries at a time, and the keys that they see. It gives nothing unless all
    values are finite.
    """
    s, t = q.shape[-2], k.shape[-1]
    (first, last), scale = op.band(s, t), op.scale_for(q.shape[-1])
    q_sizes, k_sizes, sizes = (np.abs(x.exact) for x in (q, k, v))
    # Sums of whole numbers, or with zeros among their terms, may have fewer roundings.
    all_round = (
        everywhere(q_sizes > 0)
        and everywhere(k_sizes > 0)
        and anywhere(q.exact != np.rint(q.exact))
    )
    roundings = _SCALING_ROUNDINGS + q.shape[-1] * all_round
    relative = roundings * calc.accumulator.formats[0].unit_roundoff * scale
    parts, step = [], max(_SCORES_IN_CACHE * s // (q.exact[..., 0].size * t), _FEWEST_QUERIES)
    for start in range(0, s, step):
        queries = slice(start, start + step)
        keys = slice(max(start + first, 0), max(start + step + last, 1))
        scores = (q.exact[..., queries, :] * scale) @ k.exact[..., keys]
        terms = (q_sizes[..., queries, :] @ k_sizes[..., keys]).min(-1, keepdims=True)
        logits, error = _capped(calc, op, scores, relative * terms)
        if mask is not None:
            logits += mask[..., queries, keys].astype(float)
        np.copyto(logits, -np.inf, where=~op.visible(s, t, queries)[:, keys])
        count = np.count_nonzero(logits != -np.inf, axis=-1, keepdims=True)
        growth = np.exp(error.min(-1, keepdims=True) + _of_rescaling(calc, count))
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        total = weights.sum(-1, keepdims=True)
        exact, size = (weights @ values[..., keys, :] / total for values in (v.exact, sizes))
        sums = Interval.point(exact).widened((growth - 1) * size)
        parts.append(image(np.divide, sums, Interval.point(1.0).between(1 / growth, growth)))
        if not (np.isfinite(error.max()) and np.isfinite(size).all()):
            return None
    return concatenated(parts, -2)


def _scores(calc: Calculator, op: Attention, q: Interval, k: Interval) -> tuple[Array, Array]:
    """The scaled scores and their errors, which are infinite where a score may not be finite."""
    wide, scale = calc.accumulator, op.scale_for(q.shape[-1])
    products = wide.dot(q, k)
    narrow = FORMATS.get(calc.arithmetic.multiply or "", wide.narrowest)
    scaling = gamma(_SCALING_ROUNDINGS, max(narrow.unit_roundoff, wide.unit_roundoff))
    terms = (np.abs(q.exact) * scale + narrow.smallest_normal) @ np.abs(k.exact)
    error = np.maximum(products.hi - products.exact, products.exact - products.lo)
    error = error * scale + scaling * terms
    if anywhere(unbounded := either(~(terms < wide.narrowest.largest / 2), products.free)):
        error = np.where(unbounded, np.inf, error)
    return products.exact * scale, error


def _capped(calc: Calculator, op: Attention, scores: Array, error: Array) -> tuple[Array, Array]:
    if not op.softcap:
        return scores, error
    wide, cap = calc.accumulator, op.softcap
    slope = np.cosh(np.clip((np.abs(scores) - error) / cap, 0, 20)) ** -2
    # The limit counts in ULP of 1, since tanh is often built from an exponential.
    own = cap * gamma(_roundings(wide, "tanh") + _roundings(wide, "div"), wide.unit_roundoff)
    return cap * np.tanh(scores / cap), error * slope + own


def _average(calc: Calculator, scores: Array, error: Array, bias: Array, v: Interval) -> Interval:
    """The values under the softmax of the scores. A bias of -inf hides a key."""
    wide, seen = calc.accumulator, bias != -np.inf
    logits = np.where(seen, scores + bias, -np.inf)
    weights = _weights(calc, logits, np.where(seen, error, 0), v)
    sizes = np.where(np.isfinite(v.exact), np.abs(v.exact), 0)

    # A kernel that splits the keys may store each part's result in the tensors' type.
    unit, floor = _rounding(calc, calc.narrowest)
    total = wide.dot(weights, v).widened(unit * (weights.hi @ sizes) + 2 * floor)
    # A matrix unit may sum the weights too, as a product with a column of ones.
    ones = Interval.point(np.ones((logits.shape[-1], 1)), v.source)
    divisor = wide.dot(weights, ones)
    least = np.maximum(divisor.lo, 0)
    result = image(np.divide, total, divisor.between(least, divisor.hi))
    result = where(seen.any(-1, keepdims=True), result.freed(least == 0), calc.exact(0.0))

    # Kernels differ in whether a hidden key's NaN or infinity reaches the result.
    undefined = ~np.isfinite(error).all(-1, keepdims=True)
    undefined = undefined | ~(np.abs(v.exact).sum(-2, keepdims=True) < wide.narrowest.largest / 2)
    result = result.freed(undefined)
    if not np.any(result.free):
        return result
    nan = np.isnan(logits).any(-1, keepdims=True) | (seen @ np.isnan(v.exact).astype(float) > 0)
    demanded = nan & (calc.arithmetic.nan == "propagate")
    return where(demanded, calc.exact(np.nan), result)


def _weights(calc: Calculator, logits: Array, error: Array, v: Interval) -> Interval:
    """The softmax, with what each weight may have become by the time that it is summed."""
    wide, seen = calc.accumulator, logits != -np.inf
    count = np.maximum(seen.sum(-1, keepdims=True), 1)
    peak = np.where(seen.any(-1, keepdims=True), logits.max(-1, keepdims=True), 0)
    exponents = logits - peak
    exact = np.exp(exponents)
    total = np.maximum(exact.sum(-1, keepdims=True), 1)

    # An exponent is a difference of scores, or of a score and the logarithm of a sum.
    in_exponent = gamma(_EXPONENT_ROUNDINGS, wide.unit_roundoff)
    error = error + in_exponent * np.abs(np.where(seen, logits, 0))
    error += in_exponent * (np.abs(peak) + np.log(count))
    meaningless = ((error > _MEANINGLESS) & (exponents + error > -_MEANINGLESS)).any(-1)
    error += _of_rescaling(calc, count)
    lo, hi = np.exp(exponents - error) / total, np.exp(exponents + error) / total

    # Vector exponentials cut off near the least normal value.
    underflow = np.minimum(hi, _of_storing(calc)[1]) + 2 * wide.formats[0].smallest_normal * seen
    weights = Interval(exact / total, np.maximum(lo - underflow, 0), hi + underflow)
    free = meaningless[..., None] | ~np.isfinite(peak)
    return attrs.evolve(weights, free=free, source=v.source)


def _of_rescaling(calc: Calculator, count: Array) -> Array:
    """The error in a weight's exponent that its products and its last rounding amount to.

    An online softmax rescales a weight at worst once for each further key, and divides it twice.
    """
    wide = calc.accumulator
    steps = count * (_roundings(wide, "exp") + 1) + 2 * (_roundings(wide, "div") + 1)
    return -steps * math.log1p(-wide.unit_roundoff) - math.log1p(-_of_storing(calc)[0])


def _of_storing(calc: Calculator) -> tuple[float, float]:
    """The errors of a weight on its way to the product with the values."""
    narrow = FORMATS.get(calc.arithmetic.multiply or "", calc.narrowest)
    unit, floor = map(max, _rounding(calc, calc.narrowest), _rounding(calc, narrow))
    return unit, floor


def _roundings(calc: Calculator, function: str) -> float:
    """A function's limit, as a number of roundings."""
    return 2 * calc.arithmetic.limit(function, calc.narrowest.name)


def _rounding(calc: Calculator, format: Format) -> tuple[float, float]:
    """The relative error of a conversion, and the absolute one below the least normal value."""
    arithmetic = calc.arithmetic
    truncates = format.name in (*arithmetic.truncated, arithmetic.multiply)
    unit = format.unit_roundoff * (2 if truncates else 1)
    return unit, format.smallest_normal * (1 if format.name in arithmetic.flushed else unit)
