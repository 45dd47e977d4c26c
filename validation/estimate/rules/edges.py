"""Comparisons and roundings. An operand that lies near an edge may fall on either side of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import NEAR, Noise, finite
from kernelproof.validation.estimate.rules.rows import Args, aligned, by_row, call, doubts
from kernelproof.validation.estimate.tape import NARROW, Ref, Step

_EQUALITIES = ("eq", "ne")
COMPARISONS = ("gt", "ge", "lt", "le", *_EQUALITIES)
STAIRS = ("floor", "ceil", "round", "trunc", "sign", "sgn", "signbit")
_REACH = 6.0  # standard deviations within which an edge counts as near


def _reach(step: Step, x: Tensor, noise: Noise) -> Tensor:
    # At a kink, such as ReLU's at 0, the slope of either side is a right gradient.
    kink = (
        finite(x[0]).abs() * 1e-15 + 1e-300 if step.backward and step.name not in _EQUALITIES else 0
    )
    return _REACH * noise.spread_of(x) + kink


def _pushed(x: Tensor, reach: Tensor, noise: Noise) -> Tensor:
    """Moves the far samples both ways. The first two move all elements alike, as a count needs."""
    if not reach.any():
        return x
    directions = noise.scattered(x[0]).sign()
    for row, sample in enumerate(noise.samples, 1):
        if sample < NEAR + 2:
            directions[row] = {NEAR: 1, NEAR + 1: -1}.get(sample, 0)
    alike = noise.per_row([sample in (NEAR, NEAR + 1) for sample in noise.samples], x).bool()
    return torch.where(alike & ~x.isnan(), x[0], x) + directions * reach


def across(step: Step, function: Callable[[Tensor], Tensor], x: Tensor, noise: Noise) -> Tensor:
    """A step function of x."""
    return noise.doubted(function(_pushed(x, _reach(step, x, noise), noise)), doubts(x))


def stair(step: Step, args: Args, noise: Noise) -> Tensor:
    return across(step, lambda x: call(step, args | {"self": x}), args["self"].double(), noise)


def bucket(step: Step, args: Args, noise: Noise) -> Tensor:
    return across(step, lambda x: by_row(step, args | {"self": x}), args["self"].double(), noise)


def compare(step: Step, args: Args, noise: Noise) -> Tensor:
    args = aligned(step, args)
    a = args["self"].double()
    b = torch.as_tensor(args["other"], dtype=torch.float64, device=noise.device)
    # Equal infinities have no difference. The sides' errors may well be the same, and cancel.
    gap = torch.where(a == b, 0, a - b)
    reach = _reach(step, gap, noise) + _of_constant(step, args["other"], noise)
    # A kernel may compare the other way round, which NaN tells apart, unless it asks for equality.
    unknown = doubts(gap) if step.name in _EQUALITIES else gap.isnan().any(0)
    return noise.doubted(getattr(torch, step.name)(gap, 0), unknown | (gap[0].abs() < reach))


def _of_constant(step: Step, number: Any, noise: Noise) -> float:
    """How far a threshold moves if it is rounded to the tensor's type, as 0.1 is."""
    if isinstance(step.args["other"], Ref):
        return 0
    dtype = step.args["self"].dtype
    wide = torch.tensor(float(number), dtype=torch.float64)
    rounded = wide.to(dtype if dtype in (*NARROW, torch.float64) else torch.float32)
    return float(finite(rounded.double() - wide).abs()) * 1.001
