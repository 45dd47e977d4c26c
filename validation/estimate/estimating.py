"""The way in: from a reference and its inputs to the limits of each output and gradient."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import attrs
import torch
from torch import Tensor

from kernelproof.arithmetic import Arithmetic
from kernelproof.validation.estimate.history import COPIES
from kernelproof.validation.estimate.limits import Estimate, Limits, Ranking
from kernelproof.validation.estimate.noise import Noise, format_of
from kernelproof.validation.estimate.recording import record
from kernelproof.validation.estimate.replaying import passes
from kernelproof.validation.estimate.rules import CHOICES
from kernelproof.validation.estimate.spread import Spread, as_array
from kernelproof.validation.estimate.tape import Ref, Step, Tape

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
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    narrow = any(ref.history.narrow for step in tape.steps for ref in step.results if ref)
    nan_is_due = arithmetic.nan == "propagate" and any(x.isnan().any() for x in inputs)

    @cache
    def at_level(strict: bool) -> list[Limits]:
        noise = Noise(arithmetic, format_of(tape.wide), strict, seed, place)
        with torch.no_grad(), torch.autocast(place.type, enabled=False):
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
            Spread(rows[0].clone(), ref.dtype)
            for rows, ref in zip(results, tape.results, strict=True)
        ]
        for spread, rows in zip(spreads, results, strict=True):
            spread.add(rows, noise)
    tolerance = noise.arithmetic.tolerance or 0
    return [
        _with_ranking(spread.limits(tolerance, nan_is_due), ref, tape, noise)
        for spread, ref in zip(spreads, tape.results, strict=True)
    ]


def _with_ranking(limits: Limits, result: Ref, tape: Tape, noise: Noise) -> Limits:
    """A result that is a choice's own, apart from views and casts, is judged as a choice."""
    chain = _copied_from_choice(result, tape.steps)
    if not chain:
        return limits
    step, origin = chain[0]
    size = tape.sizes[origin.storage]
    places = (
        torch.arange(size).view(1, *origin.shape)
        if size == torch.Size(origin.shape).numel()
        else None
    )
    if places is None:
        return limits
    for (_, written), read in zip(
        chain, [*(s.args.get("src", s.args["self"]) for s, _ in chain[1:]), result], strict=True
    ):
        rows = torch.full((1, tape.sizes[written.storage]), -1)
        written.within(rows).copy_(places)
        places = read.within(rows)
    places = places[0]
    if (places < 0).any() or len(places.unique()) < places.numel():
        return limits
    if step.args.get("sorted") is False and result.shape == origin.shape:
        limits = attrs.evolve(
            limits, any_order=(step.args.get("dim", -1), step.args.get("largest", True))
        )
    if (ranking := noise.rankings.get(origin.storage)) is None:
        return limits
    low, high, *of_places = attrs.astuple(ranking, recurse=False)
    taken = [as_array(part.cpu().reshape(-1)[places]) for part in of_places]
    ranking = Ranking(as_array(low), as_array(high), *taken)
    return attrs.evolve(limits, ranking=ranking, free=ranking.free)


def _copied_from_choice(result: Ref, steps: Sequence[Step]) -> list[tuple[Step, Ref]]:
    """The choice and then each copy on the way to the result, with what each wrote."""
    chain: list[tuple[Step, Ref]] = []
    storage = result.storage
    for step in reversed(steps):
        written = next((ref for ref in step.results if ref and ref.storage == storage), None)
        if written is None or step.name == "saved":
            continue
        chain.insert(0, (step, written))
        if step.name not in COPIES:
            return chain if step.name in CHOICES else []
        storage = step.args.get("src", step.args["self"]).storage
    return []
