"""Holds a kernel's outputs against the reference's legal results."""

from collections.abc import Iterable, Sequence
from functools import partial

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType, bits_of
from kernelproof.notation import format_number
from kernelproof.outcomes import Level, Outcome
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import anywhere
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.check.preparing import PreparedCase
from kernelproof.validation.check.screening import Screened, screen
from kernelproof.validation.check.ties import Ties
from kernelproof.validation.check.verdict import Verdict
from kernelproof.validation.session.clues import Clue, ClueKind

_INCONSISTENT_TIES = Clue(ClueKind.CAUSE, "equal operands give different codes")


def judge(
    prepared: PreparedCase,
    arithmetic: Arithmetic,
    outputs: Sequence[Array],
    before: Sequence[Array] | None = None,
) -> Verdict:
    """The verdict on one run. Given what the outputs held `before`, it may be `UNWRITTEN`."""
    names = prepared.whole.names[len(prepared.case.inputs) :]
    screened = [Screened(range(len(prepared.pieces)))] * len(outputs)
    if prepared.is_large:
        screened = screen(prepared, arithmetic, outputs)
    expectations = partial(prepared.expectations, arithmetic, screened[0].unsettled)
    if not names:
        size = sum(output.size for output in outputs)
        return _judged(expectations(), screened, size, outputs, before)
    verdicts = {}
    for index, name in enumerate(names):
        own = (entry for entry in expectations() if entry[1] == index)
        verdicts[name] = _judged(own, [screened[index]], outputs[index].size, outputs, before)
    return _joined(verdicts)


def _joined(verdicts: dict[str, Verdict]) -> Verdict:
    """One verdict from those on outputs that have names. It shows the first that is wrong."""
    # Outputs that share their legal results are one, given by two runs. It is named once.
    firsts: dict[object, str] = {}
    for name, verdict in verdicts.items():
        if verdict.outcome.failed:
            firsts.setdefault(verdict.mismatch.expected if verdict.mismatch else name, name)
    wrong = list(firsts.values())
    if not wrong:
        levels = {verdict.level for verdict in verdicts.values()}
        return Verdict(
            Outcome.PASSED,
            bound_used=max(verdict.bound_used or 0 for verdict in verdicts.values()),
            weak=all(verdict.weak for verdict in verdicts.values()),
            level=_weakest(levels),
        )
    shown = verdicts[wrong[0]]
    also = f"; also wrong: {', '.join(wrong[1:])}" * (len(wrong) > 1)
    clues = [Clue(ClueKind.OBSERVATION, f"{name} is wrong") for name in wrong]
    clues = clues if len(verdicts) > 1 else []
    message = f"{wrong[0]}: {shown.message}{also}"
    return attrs.evolve(shown, message=message, clues=(*shown.clues, *clues))


def _weakest(levels: set[Level | None]) -> Level | None:
    return next((level for level in (Level.LENIENT, Level.STRICT) if level in levels), None)


def _judged(
    expectations: Iterable[tuple[Piece, int, Expected]],
    screened: Sequence[Screened],
    size: int,
    outputs: Sequence[Array],
    before: Sequence[Array] | None,
) -> Verdict:
    """`size` is the number of elements in the pieces that are screened and those expected."""
    levels: set[Level | None] = set()
    first: Mismatch | None = None
    grave: Mismatch | None = None
    other: Verdict | None = None
    count = kept = 0
    in_part = False
    bound_used = max(each.bound_used for each in screened)
    weak = size > 0 and all(each.weak for each in screened)
    for piece, index, expected in expectations:
        actual = outputs[index][piece.window]
        if piece.origins:  # a verdict that held a view would keep the whole output in memory
            actual = actual.copy()
        with np.errstate(all="ignore"):
            wrong = expected.wrong(actual)
            mismatch = Mismatch(piece, index, expected, actual, wrong)
            old = None if before is None else before[index][piece.window]
            if old is not None and anywhere(expected.untouched):
                other, in_part = other or _overwritten(mismatch, old), True
            if anywhere(wrong):
                first = first or mismatch
                grave = grave or (mismatch if mismatch.gravity > 1 else None)
                count += int(np.count_nonzero(wrong))
                if old is not None and expected.dtype is not DType.BOOL:  # it has no third value
                    kept += int(np.count_nonzero(wrong & (bits_of(actual) == bits_of(old))))
            elif not first:
                other = other or _inconsistent(mismatch) or _statistical(mismatch)
                bound_used = max(bound_used, expected.bound_used(actual))
                weak = weak and expected.admits_zeros(piece.outputs[index].zero_point)
                levels.add(None if other else expected.level_met(actual))
    if other and (not first or other.outcome is Outcome.OUT_OF_BOUNDS):
        return other
    if first is None:
        used = round(min(float(bound_used), 1), 4)
        level = _weakest(levels)
        return Verdict(Outcome.PASSED, bound_used=used, weak=weak, partial=in_part, level=level)
    counted = f"{count} of {size} elements"
    if kept == count:
        return Verdict(Outcome.UNWRITTEN, f"{counted} never written; {first.first(False)}", first)
    shown = grave or first
    stands_out = shown is not first or shown.focus != first.first_place
    worse = f"; far worse {shown.at(shown.focus)}" * stands_out
    message = f"{counted} wrong; {first.first()}{worse}{shown.extent()}"
    return Verdict(Outcome.MISMATCH, message, shown, partial=in_part)


def _overwritten(judged: Mismatch, old: Array) -> Verdict | None:
    changed = judged.expected.untouched & (bits_of(judged.actual) != bits_of(old))
    if not changed.any():
        return None
    mismatch = attrs.evolve(
        judged, expected=Expected(judged.expected.dtype, old.copy()), wrong=changed
    )
    message = f"changed {np.count_nonzero(changed)} elements outside its slice; {mismatch.first()}"
    return Verdict(Outcome.OUT_OF_BOUNDS, message, mismatch)


def _inconsistent(judged: Mismatch) -> Verdict | None:
    expected, actual = judged.expected, judged.actual
    ties = Ties.of(expected, actual)
    if ties is None or ties.agree():
        return None
    leaders, agreed = ties.places[ties.leaders()], actual.copy()
    agreed.flat[ties.places] = actual.flat[leaders]
    differs = bits_of(agreed) != bits_of(actual)  # an FP8 output may hold NaN
    mismatch = attrs.evolve(judged, expected=Expected(expected.dtype, agreed), wrong=differs)
    place = mismatch.first_place
    leader = np.unravel_index(leaders[ties.places == differs.argmax()][0], actual.shape)
    message = (
        f"{_INCONSISTENT_TIES.statement} in {np.count_nonzero(mismatch.wrong)} elements: "
        f"{format_number(agreed[place])} at {mismatch.located(tuple(map(int, leader)))}, "
        f"but {format_number(judged.actual[place])} at {mismatch.located(place)}"
    )
    return Verdict(Outcome.MISMATCH, message, mismatch, clues=(_INCONSISTENT_TIES,))


def _statistical(judged: Mismatch) -> Verdict | None:
    failure = judged.expected.statistical_failure(judged.actual)
    if failure is None:
        return None
    within = f"each of {failure.elements} elements is within its worst-case bound, but"
    limit = f"{abs(failure.ratio):.3g} times the limit"
    sums = f"{failure.accumulator} sums of {failure.terms} terms"
    if failure.test == "root mean square":
        within = f"each of {failure.elements} elements is within its estimated limits, but"
        message = f"{within} the root mean square of the errors is {limit}"
    elif failure.test == "variance":
        message = f"{within} the variance of the errors is {limit} for {sums}"
    else:
        side = "high" if failure.ratio > 0 else "low"
        message = f"{within} they are biased: too {side} by {limit} for {sums}"
    return Verdict(Outcome.MISMATCH, message, statistical=failure)
