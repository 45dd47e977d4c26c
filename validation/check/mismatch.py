"""Wrong elements in an output, and how to put them in words."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.notation import format_number
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.session.results import NOT_FINITE

# The last digits of a float: this share of its size, which covers a few roundings to F16.
_SLIGHT_SHARE = 2.0**-7
_SLIGHT_ULP = 8
# Those of a quantized type: two steps, or more where a step of an input is wider.
_SLIGHT_STEPS = (2, 16)
_FAR_WORSE = 8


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

    @property
    def gravity(self) -> float:
        """The worst error, in a unit such that up to 1 is in the last digits."""
        return self._worst[0]

    @property
    def focus(self) -> tuple[int, ...]:
        """The element to show: the first wrong one, unless the worst is far worse."""
        return self._worst[1]

    @cached_property
    def _worst(self) -> tuple[float, tuple[int, ...]]:
        with np.errstate(all="ignore"):
            sizes = np.where(self.wrong, self.errors() / self._last_digits(), 0)
        sizes = np.fmin(sizes, NOT_FINITE / _FAR_WORSE**2)
        if self.expected.dtype.is_float:
            sizes = np.where(self.wrong & ~np.isfinite(self.actual), NOT_FINITE, sizes)
        worst = float(sizes.max())
        if worst <= _FAR_WORSE * max(sizes[self.first_place], 1):
            return worst, self.first_place
        return worst, tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))

    def _last_digits(self) -> Any:
        dtype = self.expected.dtype
        if dtype.is_float:
            sizes = np.nan_to_num(np.abs(self.expected.value.astype(float)), posinf=0)
            # A result in which terms cancel is measured against its neighbours.
            least = max(float(np.median(sizes)), float(dtype.finfo.smallest_normal))
            share = max(_SLIGHT_SHARE, min(_SLIGHT_ULP * float(dtype.finfo.eps), 1 / 4))
            return np.maximum(sizes, least) * share
        if not dtype.is_quantized:
            return 1
        scales = [np.max(t.scale, initial=0) for t in self.piece.inputs if t.dtype.is_quantized]
        step = np.min(self.piece.outputs[self.output].scale)
        return np.clip(max(scales[:1], default=0) / step + 1, *_SLIGHT_STEPS)

    def located(self, place: tuple[int, ...]) -> str:
        origin = self.piece.origin or [0] * len(place)
        whole = ", ".join(str(o + index) for o, index in zip(origin, place, strict=True))
        is_numbered = self.output and not self.piece.names
        return f"({whole})" + (f" of output {self.output}" if is_numbered else "")

    def first(self, with_actual: bool = True) -> str:
        return f"first {self.at(self.first_place, with_actual)}"

    def at(self, place: tuple[int, ...], with_actual: bool = True) -> str:
        words = f"at {self.located(place)}: expected {self._legal(place)}"
        if not with_actual:
            return words
        return f"{words}, got {format_number(self.actual[place])}{self._scaled(place)}"

    def _scaled(self, place: tuple[int, ...]) -> str:
        """What two FP8 codes stand for, if that is not what they look like."""
        if not self.expected.dtype.is_fp8:
            return ""
        spec = self.piece.outputs[self.output]
        scale = np.broadcast_to(spec.along_channels(spec.scale), self.wrong.shape)[place]
        right, given = (float(codes[place]) * scale for codes in (self.expected.value, self.actual))
        return f" (as real values, {right:.4g} and {given:.4g})" * bool(scale != 1)

    def extent(self) -> str:
        """By how much the worst element is off."""
        errors = self.errors()
        finite = errors[np.isfinite(errors) & self.wrong]
        if not finite.size or not finite.max():
            return ""
        unit = " step(s)" if self.expected.dtype.is_quantized else ""
        unit = " before scaling" if self.expected.dtype.is_fp8 else unit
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
        kind = "estimated limits" if self.piece.op.estimated else "legal"
        return value if lo == hi else f"{value} ({kind}: {lo} to {hi})"
