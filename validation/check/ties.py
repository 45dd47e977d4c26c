"""Near a tie two codes are legal, but a vector loop and its tail must agree on one."""

from collections.abc import Sequence

import attrs
import numpy as np

from kernelproof.dtypes import Array, bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import either


@attrs.frozen(eq=False)
class Ties:
    """The elements that have more than one legal code."""

    places: Array
    operands: Array
    """A row for each operand."""
    codes: Array
    are_nearest: bool
    """Whether all have the reference's own code, so that they agree for sure."""

    @staticmethod
    def of(expected: Expected, actual: Array) -> "Ties | None":
        if not expected.operands or expected.lo is None:
            return None
        undecided = expected.lo != expected.hi
        if (exempt := either(expected.free, expected.untouched)) is not False:
            undecided = undecided & ~np.asarray(exempt)
        places = np.flatnonzero(np.broadcast_to(undecided, actual.shape))
        if not places.size:
            return None
        operands = [np.broadcast_to(o, actual.shape).flat[places] for o in expected.operands]
        codes = bits_of(actual).flat[places]
        are_nearest = np.array_equal(codes, bits_of(expected.value).flat[places])
        return Ties(places, np.array(operands, float), codes, are_nearest)

    @staticmethod
    def joined(parts: Sequence["Ties"]) -> "Ties":
        columns = zip(*((part.places, part.operands, part.codes) for part in parts), strict=True)
        places, operands, codes = (np.concatenate(column, -1) for column in columns)
        return Ties(places, operands, codes, all(part.are_nearest for part in parts))

    def leaders(self) -> Array:
        """For each, the index of the first one that has the same operands."""
        order = np.lexsort(self.operands)
        keys = self.operands[:, order]
        starts = np.concatenate([[True], (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
        leaders = np.empty_like(order)
        leaders[order] = order[starts][np.cumsum(starts) - 1]
        return leaders

    def agree(self) -> bool:
        return self.are_nearest or np.array_equal(self.codes, self.codes[self.leaders()])
