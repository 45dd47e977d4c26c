"""The way in: from a reference and its inputs to the limits of each output and gradient."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import attrs
import torch
from torch import Tensor

from kernelproof.arithmetic import Arithmetic
from kernelproof.validation.estimate.limits import Estimate, Limits
from kernelproof.validation.estimate.noise import Noise, format_of
from kernelproof.validation.estimate.ranked import chosen, with_ranking
from kernelproof.validation.estimate.recording import record
from kernelproof.validation.estimate.replaying import passes
from kernelproof.validation.estimate.spread import Spread
from kernelproof.validation.estimate.tape import NoRule, Tape

_IEEE = Arithmetic()


@attrs.frozen
class Estimates:
    outputs: tuple[Estimate, ...]
    gradients: dict[int, Estimate]
    """By the input's position."""


def estimate(
    reference: Callable[..., Any],
    inputs: Sequence[Tensor],
    upstream: Sequence[Tensor | None] | None = None,
    wrt: Sequence[int] | None = None,
    arithmetic: Arithmetic = _IEEE,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Estimates:
    """Calls `reference(*inputs)` once, on copies of the inputs.

    With `upstream`, a gradient or None for each output, the gradients of the inputs in `wrt` are
    estimated too; by default those of all floats. The float64 runs take place on `device`, by
    default a GPU if there is one.
    """
    if wrt is None or upstream is None:
        wrt = [i for i, x in enumerate(inputs) if x.is_floating_point() and upstream is not None]
    tape = record(reference, inputs, upstream, wrt)
    for result, gradient in zip(tape.results, upstream or (), strict=False):
        if (
            wrt
            and gradient is not None
            and (choice := chosen(result, tape))
            and choice.in_any_order
        ):
            raise NoRule("topk(sorted=False)", "leaves open which value gets which gradient")
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    narrow = any(ref.history.narrow for step in tape.steps for ref in step.results if ref)
    nan_is_due = arithmetic.nan == "propagate" and any(x.isnan().any() for x in inputs)

    @cache
    def at_level(strict: bool) -> list[Limits]:
        noise = Noise(arithmetic, format_of(tape.wide), strict, seed, place)
        with torch.inference_mode(), torch.autocast(place.type, enabled=False):
            return _limits(tape, noise, nan_is_due)

    def limits(number: int, strict: bool) -> Limits:
        return at_level(strict and narrow)[number]

    estimates = [Estimate(partial(limits, number)) for number in range(len(tape.results))]
    count = len(estimates) - len(wrt)
    return Estimates(tuple(estimates[:count]), dict(zip(wrt, estimates[count:], strict=True)))


def _limits(tape: Tape, noise: Noise, nan_is_due: bool) -> list[Limits]:
    spreads: list[Spread] = []
    for results in passes(tape, noise):
        spreads = spreads or [
            Spread(rows[0].clone(), ref) for rows, ref in zip(results, tape.results, strict=True)
        ]
        for spread, rows in zip(spreads, results, strict=True):
            spread.add(rows, noise)
    found = []
    for spread, result in zip(spreads, tape.results, strict=True):
        is_float = result.dtype.is_floating_point
        limits = spread.of_floats(noise, nan_is_due) if is_float else spread.of_integers(noise)
        choice = chosen(result, tape)
        found.append(with_ranking(limits, choice, noise) if choice else limits)
    return found
