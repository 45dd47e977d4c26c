"""What each simple operation does to the samples. A rule takes a step, its operands and the noise.

An operation that is not listed here needs a formula made of those that are.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelproof.validation.estimate.noise import Noise
from kernelproof.validation.estimate.rules import (
    arithmetic,
    casts,
    choices,
    edges,
    moves,
    softmax,
    sums,
)
from kernelproof.validation.estimate.rules.choices import CHOICES as CHOICES
from kernelproof.validation.estimate.rules.rows import Args
from kernelproof.validation.estimate.tape import NARROW, Step

Rule = Callable[[Step, Args, Noise], Any]

_POINTWISE: dict[str, Rule] = {
    **dict.fromkeys(arithmetic.FUNCTIONS, arithmetic.compute),
    **dict.fromkeys(edges.COMPARISONS, edges.compare),
    **dict.fromkeys(edges.STAIRS, edges.stair),
    **dict.fromkeys(moves.SELECTIONS, moves.select),
    **dict.fromkeys(("where", "masked_fill"), moves.where),
    **dict.fromkeys(moves.TESTS, moves.discrete),
}
_OF_DATA: dict[str, Rule] = {
    **dict.fromkeys(("_to_copy", "copy", "assign"), casts.cast),
    "given": casts.given,
    "made": casts.made,
    "saved": casts.saved,
    "view": casts.reinterpret,
}
_RULES: dict[str, Rule] = {
    **_POINTWISE,
    **dict.fromkeys(sums.TERMS, sums.add_up),
    **dict.fromkeys(sums.CHAINS, sums.chain),
    **dict.fromkeys(moves.MOVES, moves.move),
    **dict.fromkeys(CHOICES, choices.choose),
    **dict.fromkeys(("bucketize", "searchsorted"), edges.bucket),
    **_OF_DATA,
    "recomputed": softmax.recomputed,
    "from_logsum": softmax.from_logsum,
}


def is_pointwise(step: Step) -> bool:
    return step.name in _POINTWISE


def rounds(step: Step) -> bool:
    return _RULES.get(step.name) in (arithmetic.compute, sums.add_up, sums.chain)


def only_moves(step: Step) -> bool:
    """Whether its operands reach its result as they are, or rounded to a narrower type."""
    result = step.result.dtype
    floats = [ref.dtype for ref in step.operands if ref.dtype.is_floating_point]
    kept = all(dtype == result or (result in NARROW and dtype.itemsize > 2) for dtype in floats)
    return _RULES.get(step.name) in (moves.move, casts.cast, casts.saved) and kept


def rule_for(step: Step, result_types: Sequence[torch.dtype]) -> Rule | None:
    name, args = step.name, step.args
    if getattr(step.operation, "namespace", "aten") != "aten":
        return None
    types = [*result_types, *(operand.dtype for operand in step.operands)]
    if not any(dtype.is_floating_point for dtype in types) and name not in ("any", "all"):
        # Whatever it is, an operation on integers is exact.
        on_samples = (moves.select, moves.where, moves.move, sums.add_up, choices.choose)
        if _RULES.get(name) not in on_samples and name not in _OF_DATA:
            return moves.discrete
    if args.get("rounding_mode") or (name == "scatter" and "reduce" in args):
        return None
    if name in ("max", "min", "median") and "dim" not in args:
        return moves.select if "other" in args else moves.move
    if name.endswith("index_put") and not args.get("accumulate"):
        return moves.move
    if name in ("scatter_reduce", "index_reduce") and args["reduce"] != "sum":
        return moves.move if args["reduce"] in ("amax", "amin") else None
    return _RULES.get(name)
