"""Gathers and scatters by indices that a kernel may have chosen otherwise, as on a tie."""

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import Noise, finite
from kernelproof.validation.estimate.rules.rows import Args, call, converted, each, pairs, varies
from kernelproof.validation.estimate.tape import Ref, Step

INDICES = ("index", "indices", "mask")


def with_exact_indices(step: Step, args: Args) -> Args:
    """All samples use the exact row's indices, since their own might be out of range."""
    return converted(lambda ref, index: index[:1].to(ref.dtype), step, args, *INDICES)


def with_doubtful_indices(step: Step, args: Args, result: Tensor, noise: Noise) -> Tensor:
    uncertain = [(ref, index) for ref, index in pairs(step, args, *INDICES) if len(index) > 1]
    if not uncertain:
        return result
    ref, doubtful = uncertain[0][0], varies(uncertain[0][1])
    if step.name in ("gather", "take"):
        return noise.doubted(result, doubtful)
    if step.name == "embedding":
        return noise.doubted(result, doubtful[..., None])
    masks = any(ref.dtype == torch.bool for ref, _ in uncertain)
    if step.name in ("index", "_unsafe_index", "index_select") and not masks:
        return noise.doubted(result, _gathered(step, args, 0) != _gathered(step, args, -1))
    if step.name in ("scatter", "scatter_add"):
        rows = doubtful.any(args["dim"], keepdim=True)
        if rows.shape == result[0].narrow(args["dim"], 0, 1).shape:
            return _misplaced(step, args, result, doubtful, _targets(ref, rows, step, noise), noise)
    return noise.doubted(result, torch.tensor(True, device=noise.device))


def _gathered(step: Step, args: Args, end: int) -> Tensor:
    """The places that a gather reads if its doubtful indices point at this end of their axis."""
    source = args["self"][0]
    if step.name == "index_select":
        end %= source.shape[args["dim"]]

    def moved(index: Tensor) -> Tensor:
        return index[0].masked_fill(varies(index), end).long() if len(index) > 1 else index[0]

    indices = each(moved, {name: args[name] for name in args.keys() & INDICES})
    places = torch.arange(source.numel(), device=source.device).view(source.shape)
    gathered: Tensor = call(step, args | indices | {"self": places})
    return gathered


def _targets(index: Ref, rows: Tensor, step: Step, noise: Noise) -> Tensor:
    """A choice's index can only point at the tied keys. Another may point anywhere in its row."""
    rivals = noise.rivals.get(index.storage)
    return rows & rivals if rivals is not None and rivals.shape == step.result.shape else rows


def _misplaced(
    step: Step, args: Args, result: Tensor, doubtful: Tensor, targets: Tensor, noise: Noise
) -> Tensor:
    """Any of the targets may gain or lose what a doubtful index scatters, such as a gradient."""
    if "src" not in args or not step.result.dtype.is_floating_point:
        return noise.doubted(result, targets)
    sizes = finite(args["src"]).abs().amax(0)[tuple(map(slice, doubtful.shape))]
    amount = (sizes * doubtful).sum(args["dim"], keepdim=True)
    if step.name == "scatter":
        amount = amount + finite(args["self"][0]).abs()
    return result + noise.jumps(amount * targets)
