"""Follows what went into each tensor, and in particular the steps of a softmax.

Kernels compute a softmax and its gradient by other formulas than the plain one, so the rules must
recognise it, whether the reference calls `softmax` or spells it out:

    scores = q @ k + mask         masked
    top = scores.amax(-1)         maximum
    shifted = scores - top        shift: the Ref of `top`
    e = shifted.exp()             weights: the Ref of `top`, here and in pointwise steps from here
    p = e / e.sum(-1)             normalized
    total = e.sum(-1)             total_of: the Ref of `e`
    lse = top + total.log()       logsum_of: the Ref of `e`
"""

from collections.abc import Iterable, Sequence

import attrs
import torch

from kernelproof.validation.estimate.rules import is_pointwise, rounds
from kernelproof.validation.estimate.rules.sums import TERMS
from kernelproof.validation.estimate.tape import History, Ref, Step, narrowest

COPIES = frozenset({"_to_copy", "assign", "clone", "copy"})
_MASKING = frozenset({"add", "where", "masked_fill"})


def history_of(step: Step, dtype: torch.dtype) -> History:
    """For a result of this type."""
    operands = [*step.operands]
    before = [operand.history for operand in operands]
    summed = step.name in TERMS or any(history.summed for history in before)
    if not dtype.is_floating_point:
        return History(certain=step.name in COPIES and before[-1].certain, summed=summed)
    if step.name in COPIES:
        roles = attrs.evolve(before[-1], cast_from=before[-1].cast_from or operands[-1])
    else:
        roles = _in_a_softmax(step, operands)
    return attrs.evolve(
        roles,
        narrow=narrowest([dtype, *(history.narrow for history in before)]),
        certain=False,
        rounded=rounds(step) or any(history.rounded for history in before),
        summed=summed,
    )


def _in_a_softmax(step: Step, operands: Sequence[Ref]) -> History:
    name, before = step.name, [operand.history for operand in operands]
    first = before[0]
    if name == "sum" and spans(operands[0], first.weights):
        return History(total_of=operands[0])
    if name in ("log", "log2") and first.total_of:
        return History(logsum_of=first.total_of)
    if not is_pointwise(step):
        return History(maximum=name in ("amax", "max"))
    if name == "sub" and len(operands) == 2 and before[1].maximum:
        return History(shift=operands[1])
    shift = _any(history.shift for history in before)
    if name in ("exp", "exp2") and shift:
        return History(weights=shift)
    return History(
        masked=name in _MASKING or any(history.masked for history in before),
        shift=shift if name in ("mul", "div") else None,
        weights=_any(history.weights for history in before),
        normalized=name == "div"
        and spans(operands[0], first.weights)
        and bool(before[-1].total_of),
        logsum_of=_any(history.logsum_of for history in before) if name == "add" else None,
    )


def _any(refs: Iterable[Ref | None]) -> Ref | None:
    return next(filter(None, refs), None)


def spans(weights: Ref, top: Ref | None) -> bool:
    """Whether the maximum still lines up with the weights, after whatever views were taken."""
    if top is None or not len(top.shape) == len(weights.shape) > 0:
        return False
    return all(a in (1, b) for a, b in zip(top.shape, weights.shape, strict=True))
