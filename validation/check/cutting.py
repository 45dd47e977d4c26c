"""Cuts a large case into parts whose results do not depend on each other.

A piece is judged as a case would be, and takes little memory. A tile is a part of a piece that is
small enough for the cache.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from itertools import product
from operator import add
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.op import Cut
from kernelproof.signature import Axes
from kernelproof.tensors import Tensor
from kernelproof.validation.check.defining import OpDefinition
from kernelproof.validation.check.halving import along, halved
from kernelproof.validation.check.independence import is_independent
from kernelproof.validation.check.piece import Piece

_Places: TypeAlias = tuple[list[int | None], list[int]]
"""Where an axis is in each input and in each output."""

PIECE_ELEMENTS = 1 << 21  # a bound takes a few dozen float64 arrays of a piece's size
TILE_ELEMENTS = 1 << 18  # on much fewer, threads would mostly wait for the interpreter's lock
# The most that a half may hold, as a share of the whole. Beyond 1/2 it repeats inputs, which is
# worth more for the sake of memory than for that of the cache.
_HALF_OF_A_PIECE, _HALF_OF_A_TILE = 0.8, 0.625


class Cutter:
    def __init__(self, definition: OpDefinition, case: Case) -> None:
        self._definition, self._case = definition, case
        self._is_independent = cache(partial(is_independent, definition, case))
        # Thousands of parts have only a few shapes, so what follows from those is kept.
        self._halves: dict[Any, list[tuple[Piece, Sequence[Cut | None]]]] = {}
        self._lines: dict[Any, list[_Places]] = {}

    def pieces(self, whole: Piece) -> list[Piece]:
        """In the order of the first output's elements."""
        return list(self._parts(whole, PIECE_ELEMENTS, _HALF_OF_A_PIECE))

    def tiles(self, piece: Piece) -> Iterator[Piece]:
        return self._parts(piece, TILE_ELEMENTS, _HALF_OF_A_TILE)

    def around(
        self, tile: Piece, marks: Sequence[Array], outputs: Sequence[Array]
    ) -> tuple[Piece, Sequence[Array]]:
        """The marked elements, with the rest of their rows if need be, and their outputs."""
        key = _form(tile)
        if key not in self._lines:
            self._lines[key] = list(self._independent_axes(tile))
        inputs, lines = tile.inputs, self._lines[key]
        if _is_elementwise(tile, lines):
            places = np.flatnonzero(reduce(np.logical_or, marks))
            row = places.reshape(*[1] * (marks[0].ndim - 1), -1)
            inputs = tuple(Tensor.of(tensor.array.take(row), tensor.spec) for tensor in inputs)
            outputs, lines = [output.take(row) for output in outputs], []
        for in_inputs, in_outputs in lines:
            pairs = zip(marks, in_outputs, strict=True)
            kept = np.flatnonzero(np.any([_marked_lines(*pair) for pair in pairs], axis=0))
            if kept.size < marks[0].shape[in_outputs[0]]:
                inputs = tuple(_taken(t, kept, a) for t, a in zip(inputs, in_inputs, strict=True))
                marks, outputs = (
                    [array.take(kept, axis) for array, axis in zip(each, in_outputs, strict=True)]
                    for each in (marks, outputs)
                )
        specs = (s.with_shape(o.shape) for s, o in zip(tile.outputs, outputs, strict=True))
        return Piece(tile.op, inputs, tuple(specs)), outputs

    def _parts(self, piece: Piece, most: int, share: float) -> Iterator[Piece]:
        if piece.size <= most:
            yield piece
            return
        key = _form(piece), share
        if key not in self._halves:
            self._halves[key] = self._best_halves(piece, share)
        for half, cuts in self._halves[key]:
            pairs = zip(half.origins, piece.origins, strict=False)
            origins = tuple(tuple(map(add, *pair)) for pair in pairs) or half.origins
            part = attrs.evolve(half, inputs=piece.inputs_within(cuts), origins=origins)
            yield from self._parts(part, most, share)
        if not self._halves[key]:
            yield piece

    def _best_halves(self, piece: Piece, share: float) -> list[tuple[Piece, Sequence[Cut | None]]]:
        """Along the outermost axis that will do, and first among those that repeat few inputs.

        Each comes with its parts of the inputs.
        """
        axes = self._axes_of(piece)
        ways = {axis: along(piece, axes, axis, axes.sizes[axis] // 2) for axis in axes.free}
        ways[""] = piece.op.cut_in_two(*(tensor.spec for tensor in piece.inputs))
        pairs = {axis: pair for axis in ways if (pair := halved(piece, ways[axis]))}
        outermost = sorted(pairs, key=lambda axis: pairs[axis][1].origins[0], reverse=True)
        for most, axis in product((_HALF_OF_A_TILE, share), outermost):
            pays = max(half.size for half in pairs[axis]) <= most * piece.size
            if pays and (not axis or self._is_independent(axis)):
                return [(half, way[1]) for half, way in zip(pairs[axis], ways[axis], strict=True)]
        return []

    def _independent_axes(self, tile: Piece) -> Iterator[_Places]:
        """Those along which a tensor has scales of its own are left out."""
        axes = self._axes_of(tile)
        for axis in axes.free:
            middle = axes.sizes[axis] // 2
            ways = along(tile, axes, axis, middle)
            pair = halved(tile, ways)
            if not pair or any(sum(origin) != middle for origin in pair[1].origins):
                continue
            in_inputs = [cut[0] if cut else None for cut in ways[0][1]]
            in_outputs = [origin.index(middle) for origin in pair[1].origins]
            specs = [*(tensor.spec for tensor in tile.inputs), *tile.outputs]
            places = zip(specs, [*in_inputs, *in_outputs], strict=True)
            scaled = any(place is not None and place == s.channel_axis for s, place in places)
            if not scaled and self._is_independent(axis):
                yield in_inputs, in_outputs

    def _axes_of(self, piece: Piece) -> Axes:
        signature = self._definition.cases.axes_of(self._case).signature
        return signature.bind(piece.op, [tensor.shape for tensor in piece.inputs])


def _form(piece: Piece) -> Any:
    return piece.op, tuple(tensor.spec for tensor in piece.inputs), piece.outputs


def _is_elementwise(tile: Piece, independent: Sequence[_Places]) -> bool:
    """Whether all tensors have one shape, whose every axis is independent."""
    shape, *others = {each.shape for each in (*tile.outputs, *(t.spec for t in tile.inputs))}
    alike = {out[0] for given, out in independent if len({*given, *out}) == 1}
    needed = {len(shape) - 1, *(axis for axis, extent in enumerate(shape) if extent > 1)}
    return not others and needed <= alike


def _marked_lines(marks: Array, axis: int) -> Array:
    return np.asarray(marks.any(tuple(other for other in range(marks.ndim) if other != axis)))


def _taken(tensor: Tensor, places: Array, axis: int | None) -> Tensor:
    if axis is None:
        return tensor
    stored_axis = tensor.spec.stored_axis(axis) if tensor.dtype.is_block else axis
    return Tensor.of(tensor.array.take(places, stored_axis), tensor.spec)
