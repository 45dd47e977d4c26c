"""Wrong elements in an output, and how to put them in words."""

from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.notation import format_number
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.check.piece import Piece


@attrs.frozen(eq=False)
class Mismatch:
    piece: Piece
    output: int
    expected: Expected
    actual: Array
    wrong: Array

    @property
    def first_place(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.wrong.argmax(), self.wrong.shape)))

    def errors(self) -> Array:
        """The distance of each wrong element from the expected one; infinite if one is NaN."""
        with np.errstate(all="ignore"):
            distance = np.abs(self.actual.astype(float) - self.expected.value.astype(float))
        return np.where(self.wrong, np.where(np.isnan(distance), np.inf, distance), 0)

    def located(self, place: tuple[int, ...]) -> str:
        origin = self.piece.origin or [0] * len(place)
        whole = ", ".join(str(o + index) for o, index in zip(origin, place, strict=True))
        return f"({whole})" + (f" of output {self.output}" if self.output else "")

    def first(self, with_actual: bool = True) -> str:
        place = self.first_place
        words = f"first at {self.located(place)}: expected {self._legal(place)}"
        return f"{words}, got {format_number(self.actual[place])}" if with_actual else words

    def extent(self) -> str:
        """By how much the worst element is off."""
        errors = self.errors()
        finite = errors[np.isfinite(errors) & self.wrong]
        if not finite.size or not finite.max():
            return ""
        unit = " step(s)" if self.expected.dtype.is_quantized else ""
        return f"; off by up to {finite.max():.3g}{unit}"

    def _legal(self, place: tuple[int, ...]) -> str:
        expected = self.expected
        value = format_number(expected.value[place])
        if expected.lo is None or expected.hi is None:
            return value
        ends: list[Any] = [
            np.broadcast_to(end, self.wrong.shape)[place] for end in (expected.lo, expected.hi)
        ]
        with np.errstate(all="ignore"):
            lo, hi = (format_number(end.astype(expected.dtype.storage)) for end in ends)
        return value if lo == hi else f"{value} (legal: {lo} to {hi})"
