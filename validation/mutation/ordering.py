"""Orders a mutant's checks so that a kill comes early, and after few builds."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.reach import EntryPoint
from kernelproof.validation.session.plan import Check

Batch: TypeAlias = tuple[frozenset[EntryPoint], Sequence[int]]
"""Checks, with the changed entries that each of them launches."""

_SMALL_ELEMENTS = 20_000  # a check of this size takes little longer than an empty one
_CHECKS_PER_BUILD = 150  # they take as long as one build
_NEARBY_LINES = 3


class Ordering:
    def __init__(
        self, checks: Sequence[Check], launched: Mapping[int, frozenset[EntryPoint]]
    ) -> None:
        self._checks, self._launched = checks, launched
        self._by_entries: dict[frozenset[EntryPoint], list[int]] = defaultdict(list)
        # Shuffled, since neighbours in a plan are alike and would miss the same faults.
        for number in random.Random(0).sample(sorted(launched), len(launched)):
            self._by_entries[launched[number]].append(number)
        self._large = {n for n in launched if checks[n].case.size > _SMALL_ELEMENTS}
        self._kills: Counter[int] = Counter()
        self._killed: list[tuple[Mutant, int]] = []

    def note_kill(self, mutant: Mutant, check: int) -> None:
        self._kills[check] += 1
        self._killed.append((mutant, check))

    def screening(self, mutant: Mutant, changed: frozenset[EntryPoint]) -> list[Batch]:
        """Small cases, on as few builds as hold each entry and each define's values."""
        groups = self.groups(changed)
        killed_nearby = [
            self._launched[check] & changed
            for killed, check in reversed(self._killed)
            if killed.origin == mutant.origin and abs(killed.line - mutant.line) <= _NEARBY_LINES
        ]
        order = dict.fromkeys([*filter(None, killed_nearby[:1]), *_varied(groups)])
        return [(entries, self._quick(groups[entries])) for entries in order]

    def groups(self, changed: frozenset[EntryPoint]) -> dict[frozenset[EntryPoint], list[int]]:
        """The checks, by the changed entries that they launch. Those with most kills lead."""
        groups: dict[frozenset[EntryPoint], list[int]] = defaultdict(list)
        for entries, numbers in self._by_entries.items():
            if shared := entries & changed:
                groups[shared] += numbers
        for numbers in groups.values():
            numbers.sort(key=lambda number: (-self._kills[number], number in self._large))
        return groups

    def _quick(self, numbers: list[int]) -> list[int]:
        small = [number for number in numbers if number not in self._large or self._kills[number]]
        return small[:_CHECKS_PER_BUILD] or numbers[:1]


def _varied(groups: Mapping[frozenset[EntryPoint], list[int]]) -> Iterator[frozenset[EntryPoint]]:
    """Greedily: each has the most entry points and defines that those before it lack."""
    traits = {
        entries: {trait for entry in entries for trait in (entry.name, *entry.program.defines)}
        for entries in sorted(groups, key=lambda entries: -len(groups[entries]))
    }
    while traits:
        chosen = max(traits, key=lambda entries: len(traits[entries]))
        yield chosen
        seen = traits[chosen]
        traits = {entries: own - seen for entries, own in traits.items() if own - seen}
