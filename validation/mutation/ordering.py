"""Orders a mutant's checks so that a kill comes early, and after few builds."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.reach import Entry
from kernelproof.validation.plan import Check

_SMALL_ELEMENTS = 20_000  # a check of this size takes little longer than an empty one
_CHECKS_PER_BUILD = 150  # they take as long as one build
_NEARBY_LINES = 3


class Ordering:
    def __init__(self, checks: Sequence[Check], launched: Mapping[int, frozenset[Entry]]) -> None:
        self._checks, self._launched = checks, launched
        self._by_entries: dict[frozenset[Entry], list[int]] = defaultdict(list)
        # Neighbours in a plan are alike.
        for number in random.Random(0).sample(sorted(launched), len(launched)):
            self._by_entries[launched[number]].append(number)
        self._large = {n for n in launched if checks[n].case.size > _SMALL_ELEMENTS}
        self._kills: Counter[int] = Counter()
        self._victims: list[tuple[Mutant, int]] = []

    def note_kill(self, mutant: Mutant, check: int) -> None:
        self._kills[check] += 1
        self._victims.append((mutant, check))

    def batches(
        self, mutant: Mutant, changed: frozenset[Entry]
    ) -> list[tuple[frozenset[Entry], list[int]]]:
        """Some small cases on each build, then the rest of those, then the large ones."""
        groups: dict[frozenset[Entry], list[int]] = defaultdict(list)
        for entries, numbers in self._by_entries.items():
            if shared := entries & changed:
                groups[shared] += numbers
        lethal = [
            self._launched[check] & changed
            for victim, check in reversed(self._victims)
            if victim.origin == mutant.origin and abs(victim.line - mutant.line) <= _NEARBY_LINES
        ]
        first, second, third = [], [], []
        for entries in dict.fromkeys([*filter(None, lethal[:1]), *self._varied(groups)]):
            numbers = sorted(groups[entries], key=lambda number: -self._kills[number])
            small = [n for n in numbers if n not in self._large or self._kills[n]]
            first.append((entries, small[:_CHECKS_PER_BUILD]))
            second.append((entries, small[_CHECKS_PER_BUILD:]))
            third.append((entries, [n for n in numbers if n in self._large and not self._kills[n]]))
        return first + second + third

    def _varied(self, groups: Mapping[frozenset[Entry], list[int]]) -> Iterator[frozenset[Entry]]:
        """Each next one has the most entries and defines that none before it had."""
        traits = {
            entries: {trait for e in entries for trait in (e.name, *e.program.defines)}
            for entries in sorted(groups, key=lambda entries: -len(groups[entries]))
        }
        while traits:
            chosen = max(traits, key=lambda entries: len(traits[entries]))
            yield chosen
            seen = traits.pop(chosen)
            traits = {entries: own - seen for entries, own in traits.items()}
