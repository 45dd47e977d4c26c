"""Operations that only move or select values, and those on integers. Neither kind rounds."""

from typing import Any

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import Noise, finite
from kernelproof.validation.estimate.rules.rows import (
    Args,
    aligned,
    by_row,
    call,
    doubts,
    each,
    mapped,
    pairs,
    varies,
)
from kernelproof.validation.estimate.tape import Step

SELECTIONS = (
    *("neg", "abs", "copysign", "relu", "clamp", "clamp_min", "clamp_max"),
    *("maximum", "minimum", "fmax", "fmin", "where", "masked_fill"),
)
TESTS = ("isnan", "isinf", "isposinf", "isneginf")
TESTS += ("logical_not", "logical_and", "logical_or", "logical_xor")
_GATHERS = ("gather", "index", "_unsafe_index", "index_select", "embedding", "take")
MOVES = (
    *_GATHERS,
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
_INDICES = ("index", "indices", "mask")


def select(step: Step, args: Args, noise: Noise) -> Tensor:
    args = aligned(step, args)
    operands = [value for _, value in pairs(step, args) if len(value) > 1]
    if step.name in ("where", "masked_fill"):
        names = (
            ("condition", "self", "other") if step.name == "where" else ("mask", "value", "self")
        )
        condition, *sides = (args[name] for name in names)
        if step.result.dtype.is_floating_point or operands:
            sides = [torch.as_tensor(x, dtype=torch.float64, device=noise.device) for x in sides]
        value = torch.where(condition.bool(), *sides)
        operands = [condition] if len(condition) > 1 else []
        if step.backward and step.result.history.weights:
            # Masking drops the NaN of a wholly masked row, but a kernel need not mask it again.
            for side in sides:
                value = noise.doubted(value, side.isnan().any(0) if side.ndim else side.isnan())
    else:
        value = call(step, args)
    for operand in operands:
        value = noise.doubted(value, doubts(operand))
    return value


def discrete(step: Step, args: Args, noise: Noise) -> Any:
    """Gives integers exactly. If its operands are uncertain, only a pointwise result is known."""
    uncertain = [value for _, value in pairs(step, args) if len(value) > 1]
    pointwise = step.name in TESTS or torch.Tag.pointwise in getattr(step.operation, "tags", ())
    typed = dict(args)
    for name in args:
        for ref, value in pairs(step, args, name):
            if value.is_floating_point() and not ref.dtype.is_floating_point:
                known = value if pointwise else value[:1]
                known = torch.where(known.isnan(), value[0], known).to(ref.dtype)
                typed[name] = mapped(lambda x, a=value, b=known: b if x is a else x, typed[name])  # type: ignore[misc]
    result = by_row(step, typed)
    if pointwise:
        for _, operand in pairs(step, aligned(step, args)):
            result = noise.doubted(result, doubts(operand))
        return result
    everywhere = torch.tensor(any(varies(x).any() for x in uncertain), device=noise.device)
    return mapped(lambda value: noise.doubted(value, everywhere), result)


def move(step: Step, args: Args, noise: Noise) -> Any:
    known = with_exact_indices(step, args)
    data = [name for name in args if name not in _INDICES]
    if any(value.is_floating_point() for _, value in pairs(step, args, *data)):
        known |= each(Tensor.double, {name: known[name] for name in data})
    result = by_row(step, known)
    if not isinstance(result, Tensor):
        return result
    return with_doubtful_indices(step, args, result, noise)


def with_exact_indices(step: Step, args: Args) -> Args:
    """All samples use the exact row's indices, since their own might be out of range."""
    known = dict(args)
    for name in args.keys() & _INDICES:
        exact = iter([value[:1].to(ref.dtype) for ref, value in pairs(step, args, name)])
        known[name] = mapped(lambda _, exact=exact: next(exact), args[name])  # type: ignore[misc]
    return known


def with_doubtful_indices(step: Step, args: Args, result: Tensor, noise: Noise) -> Tensor:
    """Allows for the indices that a kernel may have chosen otherwise."""
    uncertain = [(ref, varies(x)) for ref, x in pairs(step, args, *_INDICES) if len(x) > 1]
    if not any(where.any() for _, where in uncertain):
        return result
    ref, where = uncertain[0]
    if step.name in ("gather", "take"):
        return noise.doubted(result, where)
    if step.name == "embedding":
        return noise.doubted(result, where[..., None])
    if step.name in _GATHERS and all(ref.dtype != torch.bool for ref, _ in uncertain):
        return noise.doubted(result, _reached(step, args))
    if step.name in ("scatter", "scatter_add"):
        dim = args["dim"] % where.ndim
        rows = where.any(dim, keepdim=True)
        if all(
            a == b
            for i, (a, b) in enumerate(zip(rows.shape, result.shape[1:], strict=True))
            if i != dim
        ):
            rivals = noise.rivals.get(ref.storage)
            fits = rivals is not None and rivals.shape == result.shape[1:]
            return _misplaced(step, args, result, where, rows & rivals if fits else rows, noise)  # type: ignore[operator]
    return noise.doubted(result, torch.tensor(True, device=noise.device))


def _reached(step: Step, args: Args) -> Tensor:
    """Where a gather's result changes if its doubtful indices move from the start to the end."""
    source = args["self"][0]
    places = torch.arange(source.numel(), device=source.device).view(source.shape)
    ends = []
    for last in (False, True):

        def moved(index: Tensor, last: bool = last) -> Tensor:
            end = source.shape[args["dim"]] - 1 if step.name == "index_select" else -1
            return (
                torch.where(varies(index), end * last, index[0]).long()
                if len(index) > 1
                else index[0]
            )

        indices = each(moved, {name: args[name] for name in args.keys() & _INDICES})
        ends.append(call(step, args | indices | {"self": places}))
    return ends[0] != ends[1]  # type: ignore[no-any-return]


def _misplaced(
    step: Step, args: Args, result: Tensor, doubtful: Tensor, targets: Tensor, noise: Noise
) -> Tensor:
    """Any of the targets may gain or lose what a doubtful index scatters, such as a gradient."""
    if "src" not in args or not step.result.dtype.is_floating_point:
        return noise.doubted(result, targets)
    sizes = finite(args["src"].double()).abs().amax(0)[tuple(map(slice, doubtful.shape))]
    amount = (sizes * doubtful).sum(args["dim"], keepdim=True)
    if step.name == "scatter":
        amount = amount + finite(args["self"][0]).abs()
    errors = noise.scattered(result[0]).sign()
    errors[: noise.first_far] = 0
    return result + errors * amount * targets
