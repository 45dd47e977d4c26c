"""Operations that choose elements by rank. Keys that a kernel cannot tell apart count as tied."""

import math
from typing import Any

import torch
from torch import Tensor

from kernelproof.validation.estimate.limits import Ranking
from kernelproof.validation.estimate.noise import Noise, finite
from kernelproof.validation.estimate.rules.rows import Args
from kernelproof.validation.estimate.tape import Step

CHOICES = ("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median")
_REACH = 6.0  # standard deviations by which a key may be off


def choose(step: Step, args: Args, noise: Noise) -> Any:
    x, indices = args["self"], step.results[-1]
    assert indices is not None
    dim = args.get("dim", None if step.name.startswith("arg") else -1)
    if dim is None or x.ndim == 1:
        x, dim = x.reshape(len(x), -1), 0
    dim %= x.ndim - 1
    x = x.movedim(dim + 1, -1)
    descending, first, count = _wanted(step.name, args, x.shape[-1])
    keys = x.double() if descending else -x.double()
    ranks = slice(first, first + count)

    def top(values: Tensor, more: int = 0) -> Tensor:
        return values.topk(min(ranks.stop + more, values.shape[-1])).values

    def placed(value: Tensor) -> Tensor:
        return value.movedim(-1, dim + 1).reshape(len(value), *indices.shape)

    if count == 1 and not first:
        chosen = keys[0].argmax(-1, keepdim=True)
    else:
        chosen = keys[0].sort(descending=True, stable=True).indices[..., ranks]
    index = chosen[None]
    counted = step.args["self"].dtype.is_floating_point
    reach = _REACH * noise.spread_of(keys) if counted else finite(keys - keys[0]).abs().amax(0)
    low, high = keys[0] - reach, keys[0] + reach
    unordered = keys.isnan().any(0).any(-1, keepdim=True)
    if not args.get("stable") or reach.any():
        lows, highs = top(low), top(high, 1)
        if counted or reach.any():  # a kernel that sorts integers gets the same sums in any order
            tied = _tied(chosen, low, high, lows, highs, ranks) | unordered
            index = noise.doubted(index, tied)
            least = low.gather(-1, chosen).masked_fill(~tied, math.inf).amin(-1, keepdim=True)
            most = high.gather(-1, chosen).masked_fill(~tied, -math.inf).amax(-1, keepdim=True)
            rivals = (high >= least) & (low <= most) | unordered
            noise.rivals[indices.storage] = rivals.movedim(-1, dim)
        rows = torch.arange(unordered.numel(), device=x.device).view(unordered.shape)
        of_places = (rows.expand_as(chosen), lows[..., ranks], highs[..., ranks], unordered)
        noise.rankings[indices.storage] = Ranking(
            *(keys.reshape(-1, keys.shape[-1]) for keys in (low, high)),
            *(placed(part.expand_as(chosen)[None])[0] for part in of_places),
        )
    if step.name.startswith("arg"):
        return placed(index)
    if len(x) == 1:
        return placed(noise.doubted(x.gather(-1, chosen[None]), unordered)), placed(index)
    values = top(keys)[..., ranks]
    return placed(noise.doubted(values if descending else -values, unordered)), placed(index)


def _wanted(name: str, args: Args, size: int) -> tuple[bool, int, int]:
    """Whether the largest key comes first, and the first rank and how many are wanted."""
    if name == "topk":
        return args.get("largest", True), 0, args["k"]
    if name == "sort":
        return args.get("descending", False), 0, size
    if name in ("kthvalue", "median"):
        return False, args["k"] - 1 if "k" in args else (size - 1) // 2, 1
    return name.endswith("max"), 0, 1


def _tied(
    chosen: Tensor, low: Tensor, high: Tensor, lows: Tensor, highs: Tensor, ranks: slice
) -> Tensor:
    """Whether another element may take the rank. `lows` and `highs` are in descending order."""
    before = torch.nn.functional.pad(lows, (1, 0), value=math.nan)[..., ranks]
    after = torch.nn.functional.pad(highs, (0, 1), value=math.nan)[..., 1:][..., ranks]
    return (after >= low.gather(-1, chosen)) | (before <= high.gather(-1, chosen))
