"""Operations that only move or select values, and those on integers. Neither kind rounds."""

from typing import Any

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import Noise
from kernelproof.validation.estimate.rules.indices import (
    INDICES,
    with_doubtful_indices,
    with_exact_indices,
)
from kernelproof.validation.estimate.rules.rows import (
    Args,
    aligned,
    by_row,
    call,
    converted,
    doubts,
    each,
    mapped,
    pairs,
)
from kernelproof.validation.estimate.tape import Ref, Step

SELECTIONS = (
    *("neg", "abs", "copysign", "relu", "clamp", "clamp_min", "clamp_max"),
    *("maximum", "minimum", "fmax", "fmin"),
)
TESTS = (
    *("isnan", "isinf", "isposinf", "isneginf"),
    *("logical_not", "logical_and", "logical_or", "logical_xor"),
)
MOVES = (
    *("gather", "index", "_unsafe_index", "index_select", "embedding", "take"),
    *("clone", "cat", "stack", "flip", "roll", "repeat", "tril", "triu", "diag_embed", "im2col"),
    *("amax", "amin", "constant_pad_nd", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    *("scatter", "index_copy", "index_fill", "masked_select", "masked_scatter", "cummax", "cummin"),
    *(f"{name}_scatter" for name in ("slice", "select", "diagonal")),
    *(f"{name}_backward" for name in ("slice", "select", "diagonal", "masked_scatter")),
    *(
        f"{name}{rank}d"
        for name in ("upsample_nearest", "reflection_pad", "replication_pad")
        for rank in (1, 2, 3)
    ),
)


def select(step: Step, args: Args, noise: Noise) -> Tensor:
    args = aligned(step, args)
    value: Tensor = call(step, args)
    for _, operand in pairs(step, args):
        if len(operand) > 1:  # fmax, for one, would drop the NaN that stands for any value
            value = noise.doubted(value, doubts(operand))
    return value


def where(step: Step, args: Args, noise: Noise) -> Tensor:
    args = aligned(step, args)
    names = ("condition", "self", "other") if step.name == "where" else ("mask", "value", "self")
    condition, *sides = (args[name] for name in names)
    if step.result.dtype.is_floating_point:
        sides = [torch.as_tensor(x, dtype=torch.float64, device=noise.device) for x in sides]
    undecided = condition.isnan()
    value = torch.where(torch.where(undecided, condition[0], condition).bool(), sides[0], sides[1])
    if undecided.any() and step.result.dtype.is_floating_point:
        other = torch.where(condition[:1].bool(), sides[1], sides[0])
        value = value + noise.jumps(torch.where(undecided.any(0), other[0] - value[0], 0))
    else:
        value = noise.doubted(value, undecided.any(0))
    if step.backward and step.result.history.weights:
        # Masking drops the NaN of a wholly masked row, but a kernel need not mask it again.
        value = noise.doubted(value, (sides[0].isnan() | sides[1].isnan()).any(0))
    return value


def as_number(ref: Ref, value: Tensor, noise: Noise) -> Tensor:
    """In float64. An undecided boolean is no number yet, but it can only be 0 or 1."""
    if ref.dtype != torch.bool or len(value) == 1:
        return value.double()
    undecided = value.isnan()
    known = torch.where(undecided, value[0], value)
    return known + noise.jumps(undecided.any(0) * (1 - 2 * value[0]))


def as_count(ref: Ref, value: Tensor, noise: Noise) -> Tensor:
    """Undecided booleans are all 0 in one sample and all 1 in the next, to span a count."""
    if ref.dtype != torch.bool or len(value) == 1:
        return value
    return torch.where(value.isnan(), noise.per_row([n % 2 for n in noise.samples], value), value)


def discrete(step: Step, args: Args, noise: Noise) -> Any:
    """Gives integers exactly. If its operands are uncertain, only a pointwise result is known."""
    pointwise = step.name in TESTS or torch.Tag.pointwise in getattr(step.operation, "tags", ())

    def typed(ref: Ref, value: Tensor) -> Tensor:
        if ref.dtype.is_floating_point or len(value) == 1:
            return value
        known = torch.where(value.isnan(), value[0], value) if pointwise else value[:1]
        return known.to(ref.dtype)

    result = by_row(step, converted(typed, step, args))
    if pointwise:
        for _, operand in pairs(step, aligned(step, args)):
            result = noise.doubted(result, doubts(operand))
        return result
    uncertain = torch.tensor(any(len(x) > 1 for _, x in pairs(step, args)), device=noise.device)
    return mapped(lambda value: noise.doubted(value, uncertain), result)


def move(step: Step, args: Args, noise: Noise) -> Any:
    known = with_exact_indices(step, args)
    data = [name for name in args if name not in INDICES]
    if any(value.is_floating_point() for _, value in pairs(step, args, *data)):
        known |= each(Tensor.double, {name: known[name] for name in data})
    result = by_row(step, known)
    if not isinstance(result, Tensor):
        return result
    return with_doubtful_indices(step, args, result, noise)
