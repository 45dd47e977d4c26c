"""Finds the pieces of a large case that pass, tile by tile and on all cores.

It never fails a piece. One that it cannot settle is judged in the plain way, as a small case is.

Most elements are settled by the narrower ranges of a quick calculator. The full bounds are then
worked out only for the rows that hold an element outside those, or one that may use more of its
bound than any so far. The oracle is held against the same results.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import add, itemgetter

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, bits_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import anywhere
from kernelproof.reference.bounds.precision import Shortcut
from kernelproof.reference.bounds.statistics import Totals
from kernelproof.validation.check.parallel import in_parallel
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.check.preparing import PreparedCase, differences
from kernelproof.validation.check.ties import Ties

NEGLIGIBLE_SHARE = 0.05
"""Of a bound. If no element uses more, the first tile's share stands for the whole case's."""
_FEW_RESULTS = 8  # steps on an array that is this much smaller than the tensors cost little
_WORTH_IT = 2 / 3  # the quick ranges pay if at most this share of a tile is left
_MOST_MISSES, _RETRY = 2, 32  # tiles on which the quick ranges do not pay, and until the next try


@attrs.frozen
class Screened:
    unsettled: Sequence[int]
    """The numbers of the pieces that are still to be judged."""
    bound_used: float = 0
    weak: bool = True
    """Whether zeros would have passed in all the others."""


@attrs.frozen(eq=False)
class _Tile:
    """What one output of a tile shows, if each of its elements is legal."""

    bound_used: float = 0
    is_whole: bool = False
    """Whether the full bounds of all its elements were worked out. Only then are the rest known."""
    weak: bool = True
    ties: Ties | None = None
    totals: Totals | None = None


def screen(
    prepared: PreparedCase, arithmetic: Arithmetic, outputs: Sequence[Array]
) -> list[Screened]:
    """One for each output."""
    with prepared.oracle_on_threads():
        found = _Screen(prepared, arithmetic, outputs, quick=True).run()
        # Zeros seldom pass in the first tile. If they do, the full bounds must tell of the rest.
        return found or _Screen(prepared, arithmetic, outputs, quick=False).run()


class _Screen:
    def __init__(
        self, prepared: PreparedCase, arithmetic: Arithmetic, outputs: Sequence[Array], quick: bool
    ) -> None:
        self._prepared, self._arithmetic, self._outputs = prepared, arithmetic, outputs
        self._quick = quick
        # The threads share these. A lost update costs time, and changes no result.
        self._most_used, self._misses = NEGLIGIBLE_SHARE, 0

    def run(self) -> list[Screened]:
        """Nothing if it takes another run without the quick ranges."""
        unsettled: list[int] = []
        shares: dict[int, list[float]] = defaultdict(list)
        weak = [True] * len(self._outputs)
        results = in_parallel(self._of_tile, enumerate(self._tiles()))
        for number, group in groupby(results, itemgetter(0)):
            _, vouched, tiles = zip(*group, strict=True)
            if all(vouched):
                self._prepared.vouched.add(number)
            by_output = list(zip(*tiles, strict=True)) if all(tiles) else []
            if not (by_output and all(map(_pass_together, by_output))):
                unsettled.append(number)
                continue
            for index, own in enumerate(by_output):
                shares[index] += [tile.bound_used for tile in own]
                weak[index] = weak[index] and all(tile.weak for tile in own)
                if weak[index] and not unsettled and not all(tile.is_whole for tile in own):
                    return []
        return [Screened(unsettled, _largest(shares[i]), each) for i, each in enumerate(weak)]

    def _tiles(self) -> Iterator[tuple[int, Piece]]:
        for number, piece in enumerate(self._prepared.pieces):
            for tile in self._prepared.cutter.tiles(piece):
                yield number, tile

    def _of_tile(self, part: tuple[int, tuple[int, Piece]]) -> tuple[int, bool, list[_Tile]]:
        """Its piece's number, whether the oracle agrees, and nothing if it is not settled."""
        count, (number, tile) = part
        actual = [np.asarray(output, order="C") for output in tile.parts_of(self._outputs)]
        pays = self._misses < _MOST_MISSES or count % _RETRY == 0
        largest = max(*(t.size for t in tile.inputs), *(spec.size for spec in tile.outputs))
        shortcut = Shortcut(largest // _FEW_RESULTS) if self._quick and count and pays else None
        with np.errstate(all="ignore"):
            expected = self._expected(tile, shortcut)
            vouched = number in self._prepared.vouched or self._oracle_agrees(tile, expected)
            if any(anywhere(each.untouched) for each in expected):
                found = []
            elif shortcut and shortcut.taken:
                found = self._by_quick_ranges(tile, expected, actual)
            else:
                found = _by_full_bounds(tile, expected, actual, self._most_used if count else 0)
        self._most_used = max([self._most_used, *(each.bound_used for each in found)])
        if any(each.ties and not each.ties.are_nearest for each in found):
            self._quick = False  # from now on every tile must tell its ties
        return number, vouched, found

    def _by_quick_ranges(
        self, tile: Piece, quick: Sequence[Expected], actual: Sequence[Array]
    ) -> list[_Tile]:
        pairs = list(zip(quick, actual, strict=True))
        is_nearest = all(np.array_equal(bits_of(e.value), bits_of(given)) for e, given in pairs)
        # The tests of errors together and of equal codes need the full bounds of every element.
        if any(each.noise or (each.operands and not is_nearest) for each in quick):
            self._misses += 1
            return _by_full_bounds(tile, self._expected(tile), actual, self._most_used)
        marks = [] if is_nearest else [self._suspects(*pair) for pair in pairs]
        rows = None
        if any(map(anywhere, marks)):
            rows, actual = self._prepared.cutter.around(tile, marks, actual)
        self._misses = self._misses + 1 if rows and rows.size > _WORTH_IT * tile.size else 0
        if rows is None:
            return [_Tile() for _ in quick]
        found = _by_full_bounds(rows, self._expected(rows), actual, self._most_used)
        return [_Tile(each.bound_used) for each in found]

    def _suspects(self, quick: Expected, actual: Array) -> Array:
        marks, (places, shares) = quick.wrong(actual), quick.shares(actual, self._most_used)
        marks.flat[places[shares > self._most_used]] = True
        return marks

    def _oracle_agrees(self, tile: Piece, expected: Sequence[Expected]) -> bool:
        if not self._prepared.awaits_oracle:
            return True
        results: Sequence[Array] = self._prepared.by_oracle(tile)
        marks = differences(expected, results)
        if not any(map(anywhere, marks)):
            return True
        if [result.shape for result in results] != [spec.shape for spec in tile.outputs]:
            return False
        return not self._prepared.contradiction(*self._prepared.cutter.around(tile, marks, results))

    def _expected(self, tile: Piece, shortcut: Shortcut | None = None) -> tuple[Expected, ...]:
        prepared = self._prepared
        return prepared.definition.expected(tile, self._arithmetic, prepared.values, shortcut)


def _by_full_bounds(
    tile: Piece, expected: Sequence[Expected], actual: Sequence[Array], above: float
) -> list[_Tile]:
    found = []
    for spec, legal, values in zip(tile.outputs, expected, actual, strict=True):
        if anywhere(legal.wrong(values)):
            return []
        totals = legal.noise.totals(legal.steps(values)) if legal.noise and legal.real else None
        weak = legal.admits_zeros(spec.zero_point)
        found.append(
            _Tile(legal.bound_used(values, above), True, weak, Ties.of(legal, values), totals)
        )
    return found


def _pass_together(tiles: Sequence[_Tile]) -> bool:
    """The tests that take a whole piece."""
    ties = [tile.ties for tile in tiles if tile.ties]
    totals = [tile.totals for tile in tiles if tile.totals]
    if totals and reduce(add, totals).are_suspicious:
        return False
    if all(each.are_nearest for each in ties):
        return True
    return all(tile.is_whole for tile in tiles) and Ties.joined(ties).agree()


def _largest(shares: Sequence[float]) -> float:
    """Which of the small ones are known depends on the threads' timing, but the first always is."""
    return max([*shares[:1], *(share for share in shares if share > NEGLIGIBLE_SHARE)], default=0)
