"""Finds the results that are a top-k's, a sort's or an argmax's own, apart from views and casts.

Their indices are judged by the keys that they point at, so that any tied one is right.
"""

import math

import attrs
import torch
from torch import Tensor

from kernelproof.validation.estimate.history import COPIES
from kernelproof.validation.estimate.limits import Limits, Ranking
from kernelproof.validation.estimate.noise import Noise
from kernelproof.validation.estimate.rules.choices import CHOICES
from kernelproof.validation.estimate.spread import as_array
from kernelproof.validation.estimate.tape import Ref, Step, Tape


@attrs.frozen
class Chosen:
    step: Step
    origin: Ref
    """The step's values or its indices."""
    places: Tensor
    """For each element of the result, its number in `origin`."""

    @property
    def in_any_order(self) -> bool:
        return self.step.args.get("sorted") is False


def chosen(result: Ref, tape: Tape, before: int | None = None) -> Chosen | None:
    for number in reversed(range(len(tape.steps) if before is None else before)):
        step = tape.steps[number]
        written = next((ref for ref in step.results if ref and ref.storage == result.storage), None)
        if written is not None and step.name != "saved":
            break
    else:
        return None
    if step.name in CHOICES:
        found = Chosen(step, written, torch.arange(math.prod(written.shape)).view(written.shape))
    elif step.name in COPIES and (source := chosen([*step.operands][-1], tape, number)):
        found = source
    else:
        return None
    if found.places.shape != written.shape:
        return None
    storage = torch.full((1, tape.sizes[result.storage]), -1)
    written.within(storage).copy_(found.places)
    places = result.within(storage)[0]
    each_once = (places >= 0).all() and len(places.unique()) == places.numel()
    return attrs.evolve(found, places=places) if each_once else None


def with_ranking(limits: Limits, found: Chosen, noise: Noise) -> Limits:
    args = found.step.args
    if found.in_any_order and found.places.shape == found.origin.shape:
        limits = attrs.evolve(limits, any_order=(args.get("dim", -1), args.get("largest", True)))
    if (ranking := noise.rankings.get(found.origin.storage)) is None:
        return limits
    low, high, *of_places = attrs.astuple(ranking, recurse=False)
    taken = [as_array(part.cpu().reshape(-1)[found.places]) for part in of_places]
    ranking = Ranking(as_array(low), as_array(high), *taken)
    return attrs.evolve(limits, ranking=ranking, free=ranking.free)
