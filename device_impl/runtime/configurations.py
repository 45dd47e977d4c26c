"""Where a kernel can run in several ways, such as an autotuner's, a check tries each in turn.

Code in the worker offers the ways by name, and the client's request says which one to take.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

import attrs

Choice: TypeAlias = tuple[str | int, ...]
"""The configurations of one run: one from each offer, as an adapter may launch several kernels.

A number stands for the one at that place in any offer, counting round and round.
"""


@attrs.frozen
class Offer:
    """Sent at once, so that the client knows of it even if the worker then dies."""

    names: tuple[str, ...]
    taken: str


_wanted: Choice | None = None
_tell: Callable[[Offer], object]
_told: set[Offer] = set()


def begin(wanted: Choice | None, tell: Callable[[Offer], object]) -> None:
    """In a worker, before each run. With None, a kernel that can choose for itself does so."""
    global _wanted, _tell
    _wanted, _tell = wanted, tell
    _told.clear()


def are_dictated() -> bool:
    return _wanted is not None


def pick(names: Sequence[str], wanted: Choice) -> str:
    """One that is wanted, or else the first."""
    named = (names[name % len(names)] if isinstance(name, int) else name for name in wanted)
    return next((name for name in named if name in names), names[0])


def choose(names: Sequence[str]) -> int:
    """Which of these configurations to use in this run."""
    if _wanted is None:
        return 0
    taken = pick(names, _wanted)
    if (offer := Offer(tuple(names), taken)) not in _told:
        _told.add(offer)
        _tell(offer)
    return names.index(taken)


def next_choice(offers: Iterable[Offer], tried: Collection[str]) -> Choice:
    """From each offer, the first configuration that is still to try. Empty if none is."""
    untried = (next((name for name in o.names if name not in tried), None) for o in offers)
    return tuple(dict.fromkeys(filter(None, untried)))
