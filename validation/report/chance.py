"""Tells a new failure from an open bug that other values or other cases have met elsewhere.

A bug that depends on the values fails other cases under each seed, so a single case that passed and
now fails proves nothing. The question is whether the baseline's failures account for the run's.
"""

import math
from collections import Counter
from collections.abc import Sequence

from kernelproof.validation.report.rows import Pair, Row

# A rise that is less probable than this counts as real. It is small, since dozens of traits are
# tested. After a change it is larger: a false alarm on a kernel that fails anyway does little harm.
_UNLIKELY_IF_UNCHANGED, _UNLIKELY_IF_CHANGED = 1e-4, 0.004


class MovedFailures:
    """How one kernel's failures on one device have moved.

    With `changed`, something that the kernel depends on may differ between the runs.
    """

    def __init__(self, pairs: Sequence[Pair], changed: bool) -> None:
        self._changed = changed
        self._pairs = [(old, new) for old, new in pairs if old and new and old.ran and new.ran]
        self._before = [old for old, _ in pairs if old and old.failing]
        self._now = [new for _, new in pairs if new and new.failing]
        reseeded = [(old, new) for old, new in self._pairs if old.result.seed != new.result.seed]
        self._began = [new for old, new in reseeded if new.failing and not old.failing]
        self._ended = {old: new for old, new in reseeded if old.failing and not new.failing}
        self._added = [new for old, new in pairs if new and new.failing and not old]
        self._new_cases = sum(new.ran for old, new in pairs if new and not old)
        self._old_cases = sum(old.ran for old, _ in pairs if old)
        # Evidence is worded anew from release to release, so only shared statements count.
        before, now = (
            {s for r in rows for s in r.result.evidence} for rows in (self._before, self._now)
        )
        self._statements = before & now

    def from_open_bug(self) -> set[Row]:
        """The failures on values that the baseline did not try, and that its bug accounts for."""
        outcomes = {row.result.outcome for row in self._before}
        rows = {row for row in self._began + self._added if row.result.outcome in outcomes}
        rows -= self._beyond_chance(self._began, [*self._ended])
        if not self._changed or not rows:
            return rows
        # After a change the old bug has to show that it is still there, and that it moves.
        met_again = [new for old, new in self._pairs if old.failing]
        if met_again and not any(row.failing for row in met_again):
            return set()
        rows -= _unlike(self._began, [*self._ended]) | _unlike(self._added, self._before)
        share = self._new_cases / (self._new_cases + self._old_cases)
        return rows - self._beyond_chance(self._added, self._before, share)

    def passed_by_chance(self) -> set[Row]:
        """The passes on other values that failed before, and that are no sign of a fix."""
        fixed = self._beyond_chance([*self._ended], self._began)
        if self._changed:
            fixed |= _unlike([*self._ended], self._now)
        return {new for old, new in self._ended.items() if old not in fixed}

    def _beyond_chance(
        self, rows: Sequence[Row], others: Sequence[Row], share: float | None = None
    ) -> set[Row]:
        """The rows with a trait that is far rarer among `others`.

        Both come from the same cases, unless `share` tells how many of all cases were the rows'.
        """
        odds = _UNLIKELY_IF_CHANGED if self._changed else _UNLIKELY_IF_UNCHANGED
        traits = {row: self._traits(row, of_case=share is None) for row in (*rows, *others)}
        here, there = (Counter(t for row in side for t in traits[row]) for side in (rows, others))
        risen = {t for t, n in here.items() if _at_least(n, n + there[t], share or 1 / 2) < odds}
        return {row for row in rows if traits[row] & risen}

    def _traits(self, row: Row, of_case: bool) -> set[object]:
        result = row.result
        evidence = [item for item in result.evidence.items() if item[0] in self._statements]
        fields = [*result.case.split(), ("variant", result.variant)] if of_case else []
        return {result.outcome, *evidence, *fields}


def _unlike(rows: Sequence[Row], others: Sequence[Row]) -> set[Row]:
    """Those with an outcome and a type that none of the others has."""
    kinds = {(row.result.outcome, row.result.dtype) for row in others}
    return {row for row in rows if (row.result.outcome, row.result.dtype) not in kinds}


def _at_least(hits: int, tries: int, chance: float) -> float:
    """The upper tail of the binomial distribution, by logarithms since the counts may be large."""
    if hits <= tries * chance:
        return 1.0
    ways = math.lgamma(tries + 1) - math.lgamma(hits + 1) - math.lgamma(tries - hits + 1)
    term = math.exp(ways + hits * math.log(chance) + (tries - hits) * math.log1p(-chance))
    tail = 0.0
    for count in range(hits, tries + 1):
        tail += term
        term *= (tries - count) / (count + 1) * chance / (1 - chance)
    return tail
