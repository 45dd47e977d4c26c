"""Cuts a large case into pieces, so that judging it takes little memory.

A signature says which axes belong together, but not along which the results are independent: a
softmax and an add look alike. So the reference is asked, on a small case with the same parameters.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import DEFAULT_VALUES, Case, view_fields
from kernelproof.errors import InvalidConfiguration, UsageError
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.op import Cut, Halves
from kernelproof.reference.bounds.expected import Expected
from kernelproof.signature import Axes
from kernelproof.validation.check.defining import OpDefinition
from kernelproof.validation.check.piece import Piece

_WORTH_CUTTING = 0.8  # of the whole; a half that is larger mostly repeats the same inputs
_SHORT, _LONG_ELEMENTS = 7, 1 << 18
_SMALL_EXTENTS = (3, 2, 4, 6, 8, 12, 16, 32, 64)


def pieces_of(definition: OpDefinition, case: Case, whole: Piece, most: int) -> list[Piece]:
    """In the order of the first output's elements, each of at most so many elements if possible."""
    if whole.size <= most:
        return [whole]
    axes = definition.cases.axes_of(case)
    independent = cache(lambda axis: is_independent(definition, case, axis))

    def cut(piece: Piece) -> Iterator[Piece]:
        if piece.size > most:
            specs = [tensor.spec for tensor in piece.inputs]
            own = axes.signature.bind(piece.op, [spec.shape for spec in specs])
            ways = {axis: _along(piece, own, axis, own.sizes[axis] // 2) for axis in own.free}
            ways[""] = piece.op.cut_in_two(*specs)
            halved = {axis: pair for axis in ways if (pair := _halved(piece, ways[axis]))}
            for axis in sorted(halved, key=lambda axis: halved[axis][1].origins[0], reverse=True):
                pays = max(half.size for half in halved[axis]) <= _WORTH_CUTTING * piece.size
                if pays and (not axis or independent(axis)):
                    yield from (piece for half in halved[axis] for piece in cut(half))
                    return
        yield piece

    return list(cut(whole))


def is_independent(definition: OpDefinition, case: Case, axis: str) -> bool:
    """Whether the reference gives the same results for the parts of an axis as for the whole.

    A short axis is cut at every place. A long one shows what reaches only far, as a window does.
    """
    axes = definition.cases.axes_of(case)
    if any(operand.bounding_axis == axis for operand in axes.signature.inputs.values()):
        return False
    try:
        small = _resized(case, axes, sizes := {axis: _SHORT})
        for other in (other for other in axes.free if other != axis):
            for extent in (n for n in _SMALL_EXTENTS if n < axes.sizes[other]):
                with suppress(InvalidConfiguration):
                    small = _resized(case, axes, sizes | {other: extent})
                    sizes[other] = extent
                    break
        length = min(axes.sizes[axis], _SHORT * _LONG_ELEMENTS // small.size)
        probes = [(small, range(1, _SHORT))]
        if length > _SHORT:
            probes.append(
                (_resized(case, axes, sizes | {axis: length}), range(length // 2, length)[:1])
            )
        return all(_agrees(definition, axes, probe, axis, places) for probe, places in probes)
    except UsageError:  # the op or its reference does not take such a case
        return False


def _resized(case: Case, axes: Axes, sizes: dict[str, int]) -> Case:
    shapes = axes.shapes(case.op, sizes)
    return case.varied(shapes, values=DEFAULT_VALUES, in_place=None, **view_fields(()))


def _agrees(
    definition: OpDefinition, like: Axes, case: Case, axis: str, places: Sequence[int]
) -> bool:
    whole = Piece(case.op, inputs_of(case, seed=0), case.outputs)
    axes = like.signature.bind(case.op, [spec.shape for spec in case.inputs])
    results = [_exact(expected) for expected in definition.expected(whole, Arithmetic())]
    for place in places:
        halves = _halved(whole, _along(whole, axes, axis, place))
        for half in halves:
            for index, expected in enumerate(definition.expected(half, Arithmetic())):
                part = results[index][attrs.evolve(half, output=index).window]
                # Only the order of a sum in float64 may differ.
                slack = 1e-11 * np.abs(np.nan_to_num(part, posinf=0, neginf=0)).max(initial=0)
                if not np.allclose(_exact(expected), part, 0, slack, equal_nan=True):
                    return False
        if not halves:
            return False
    return True


def _exact(expected: Expected) -> np.ndarray:
    """Before the last rounding, where a difference could vanish."""
    values = expected.value if expected.real is None else expected.real.exact
    return np.broadcast_to(values, expected.value.shape).astype(np.float64)


def _along(piece: Piece, axes: Axes, axis: str, place: int) -> Halves:
    def cuts(start: int, stop: int) -> list[Cut | None]:
        return [
            (names.index(axis), start, stop)
            if axis in names and (index, axis) not in axes.repeated
            else None
            for index, names in enumerate(axes.names)
        ]

    ends = ((0, place), (place, axes.sizes[axis])) if place else ()
    return [(piece.op, cuts(*part)) for part in ends]


def _halved(piece: Piece, halves: Halves) -> list[Piece]:
    """Nothing unless each output of the whole is those of the halves, joined along one axis."""
    origins = [np.array(o) for o in piece.origins or [[0] * len(s.shape) for s in piece.outputs]]
    taken = [np.zeros(len(spec.shape), int) for spec in piece.outputs]
    pieces = []
    for op, cuts in halves:
        inputs = [t.sliced(*c) if c else t for t, c in zip(piece.inputs, cuts, strict=True)]
        try:
            defaults = op.default_outputs(*(tensor.spec for tensor in inputs))
        except InvalidConfiguration:
            return []
        outputs, starts = [], []
        for whole, part, origin, start in zip(piece.outputs, defaults, origins, taken, strict=True):
            if (
                len(part.shape) != len(whole.shape)
                or np.not_equal(part.shape, whole.shape).sum() != 1
            ):
                return []
            channel = 0 if whole.channel_axis is None else int(start[whole.channel_axis])
            outputs.append(whole.resized(part.shape, channel))
            starts.append(tuple(map(int, origin + start)))
            start += np.where(np.equal(part.shape, whole.shape), 0, part.shape)
        pieces.append(Piece(op, tuple(inputs), tuple(outputs), tuple(starts)))
    ends = zip(taken, piece.outputs, strict=True)
    complete = all(((end == 0) | (end == spec.shape)).all() for end, spec in ends)
    return pieces if complete else []
