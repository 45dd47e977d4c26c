"""Cuts a piece in two, if its op allows that."""

import numpy as np

from kernelproof.errors import InvalidConfiguration
from kernelproof.op import Cut, Halves
from kernelproof.signature import Axes
from kernelproof.validation.check.piece import Piece


def along(piece: Piece, axes: Axes, axis: str, place: int) -> Halves:
    """The cut of a named axis at this place."""

    def cuts(start: int, stop: int) -> list[Cut | None]:
        return [
            (names.index(axis), start, stop)
            if axis in names and (index, axis) not in axes.repeated
            else None
            for index, names in enumerate(axes.names)
        ]

    ends = ((0, place), (place, axes.sizes[axis])) if place else ()
    return [(piece.op, cuts(*part)) for part in ends]


def halved(piece: Piece, halves: Halves) -> list[Piece]:
    """Nothing unless each output of the piece is those of the halves, joined along one axis.

    Their origins count from the piece's.
    """
    taken = [np.zeros(len(spec.shape), int) for spec in piece.outputs]
    pieces = []
    for op, cuts in halves:
        inputs = piece.inputs_within(cuts)
        try:
            defaults = op.default_outputs(*(tensor.spec for tensor in inputs))
        except InvalidConfiguration:
            return []
        outputs, starts = [], []
        for whole, part, start in zip(piece.outputs, defaults, taken, strict=True):
            if (
                len(part.shape) != len(whole.shape)
                or np.not_equal(part.shape, whole.shape).sum() != 1
            ):
                return []
            channel = 0 if whole.channel_axis is None else int(start[whole.channel_axis])
            outputs.append(whole.resized(part.shape, channel))
            starts.append(tuple(map(int, start)))
            start += np.where(np.equal(part.shape, whole.shape), 0, part.shape)
        pieces.append(Piece(op, inputs, tuple(outputs), tuple(starts)))
    ends = zip(taken, piece.outputs, strict=True)
    complete = all(((end == 0) | (end == spec.shape)).all() for end, spec in ends)
    return pieces if complete else []
