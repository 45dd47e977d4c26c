"""Puts first what is most telling: the cases that cover the classes, then those for their pairs."""

import heapq
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import reduce

from kernelproof.case import Case
from kernelproof.fixtures.sizes import LONG
from kernelproof.fixtures.traits import traits_of

_MOST_RANKED = 4000  # cases; each takes some tens of kilobytes meanwhile
_SMALL_CASE = 50_000  # elements that take about as long as a check's fixed costs


def classes_of(case: Case) -> list[Hashable]:
    """What a case has in common with others that are likely to meet the same faults."""
    extents = case.axes.sizes if case.axes else dict(enumerate(case.inputs[0].shape[::-1]))
    magnitudes = [
        ("magnitude", name, place, number.bit_length())
        for name, value in case.op.arguments().items()
        for place, number in enumerate(value if isinstance(value, tuple) else ())
        if isinstance(number, int) and number > 3
    ]
    own = [trait for trait, holds in case.op.case_traits(*case.inputs).items() if holds]
    # A parameter that is a word, such as a kind, selects code, so it meets each of the op's traits.
    words = [value for value in case.op.arguments().values() if isinstance(value, str)]
    traits = traits_of(case, {str(axis): n for axis, n in extents.items()})
    # The few longest cases are made for faults that need their values too, as a run of -inf is.
    values = case.values, case.dtype.is_float
    longest = [(axis, *values) for axis, n in extents.items() if n >= LONG]
    return [*traits, *magnitudes, *longest, *own, *itertools.product(own, words)]


class Cover:
    """A greedy set cover. Each candidate is some cases, and each case is given by its classes."""

    def __init__(self, candidates: Sequence[Sequence[Collection[Hashable]]]) -> None:
        every = dict.fromkeys(c for cases in candidates for classes in cases for c in classes)
        self._numbers = {name: number for number, name in enumerate(every)}
        self._bits = [_joined(map(self._as_bits, cases)) for cases in candidates]
        self._all = self._open = _joined(self._bits)

    def _as_bits(self, classes: Collection[Hashable]) -> tuple[int, int]:
        """A bit for each class, and one for each pair of them."""
        numbers = sorted({self._numbers[name] for name in classes})
        singles = pairs = 0
        for number in numbers:
            pairs |= singles << (number * (number - 1) // 2)
            singles |= 1 << number
        return singles, pairs

    def take(self, index: int) -> None:
        singles, pairs = self._bits[index]
        self._open = self._open[0] & ~singles, self._open[1] & ~pairs

    def best_first(self, cost: Callable[[int], float]) -> Iterator[int]:
        """The candidates that would add most for their cost, given those taken so far."""

        def rank(index: int) -> tuple[float, float, int]:
            singles, pairs = map(operator.and_, self._bits[index], self._open)
            return -singles.bit_count() / cost(index), -pairs.bit_count() / cost(index), index

        waiting = sorted(map(rank, range(len(self._bits))))
        while waiting:
            # Gains only fall, so one that is still the best when it is brought up to date is best.
            fresh = rank(heapq.heappop(waiting)[2])
            if waiting and fresh > waiting[0]:
                heapq.heappush(waiting, fresh)
            elif fresh[0] or fresh[1]:
                yield fresh[2]

    @property
    def percentages(self) -> list[int]:
        """Of the classes and of the pairs, how many are covered."""
        counts = zip(map(int.bit_count, self._all), map(int.bit_count, self._open), strict=True)
        return [100 * (total - left) // total if total else 100 for total, left in counts]


def _joined(bits: Iterable[tuple[int, int]]) -> tuple[int, int]:
    return reduce(lambda a, b: (a[0] | b[0], a[1] | b[1]), bits, (0, 0))


def most_telling_first(cases: Sequence[Case]) -> list[Case]:
    """For the time that they take. Those that add no class or pair follow, the smallest first."""
    ranked = cases[:: len(cases) // _MOST_RANKED + 1]
    cover, order = Cover([[classes_of(case)] for case in ranked]), []
    for index in cover.best_first(lambda index: 1 + ranked[index].size / _SMALL_CASE):
        cover.take(index)
        order.append(ranked[index])
    return list(dict.fromkeys([*order, *sorted(cases, key=lambda case: case.size)]))
