"""Shares a budget among a kernel's paths, so that a rare one meets as many cases as any other."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from random import Random

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.runtime.branches import Branch
from kernelproof.fixtures.choices import pick
from kernelproof.signature import Axes

OVERHEAD = 25_000
"""What any check costs, in elements."""
_ENOUGH_LEADS = 12  # variations on variations drift to odd values, which hide faults
_BY_THE_WAY = 0.5  # a case that was made for another path tells less about this one
_MISS = 0.25  # a try that leaves the path counts for less, as it is not judged
_PATIENCE = 8


@attrs.define(eq=False)
class _Path:
    leads: list[Case] = attrs.field(factory=list)
    smallest: int = 0
    effort: float = 0
    misses: int = 0
    """The tries in a row that have left it."""
    traits: Counter[Hashable] = attrs.field(factory=Counter)
    """Of the cases that were made for it."""

    @property
    def served(self) -> float:
        """A path that only large cases take gets fewer of them, but more elements."""
        return float((self.effort + 1) * (self.smallest + OVERHEAD) ** 0.75)


def limits_passed(case: Case, axes: Axes, constants: Sequence[int]) -> Iterator[Hashable]:
    """Paths that no branch need show: past a constant a second block, short of it an overflow."""
    largest, shape = max(spec.size for spec in case.tensors), case.inputs[0].shape
    totals = [n for n in constants if n >= 1000][-3:]
    yield from (("size", n) for n in totals if largest > n)
    for place in range(1, min(len(shape) - 1, 3)) if totals else ():
        if shape[place] > 1 and math.prod(shape[place + 1 :]) > min(totals[-1], 1 << 16):
            yield "stride", place
    blocks = [n for n in constants if 32 <= n <= 8192][-3:]
    for axis, extent in axes.sizes.items():
        yield from ((axis, n) for n in blocks if extent > n)
        yield from ((axis, "up to", n) for n in blocks if n >= 128 and n - 4 < extent <= n)
    yield from (("channels", spec.dtype) for spec in case.tensors if spec.channel_axis is not None)


def _ones(case: Case) -> float:
    """An axis of extent 1 hides a wrong index along it."""
    return statistics.fmean([n == 1 for spec in case.tensors for n in spec.shape] or [1])


class Paths:
    """A path is anything that some cases have and others lack, such as a branch that they reach."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._paths: dict[Hashable, _Path] = defaultdict(_Path)

    def __bool__(self) -> bool:
        return bool(self._paths)

    def are_known(self, paths: Iterable[Hashable]) -> bool:
        return all(path in self._paths for path in paths)

    def add(self, case: Case, paths: Iterable[Hashable], is_planned: bool = False) -> None:
        """`paths` come in the same order in every process."""
        for path in self._distinct(paths if not case.data else ()):
            if is_planned or len(path.leads) < _ENOUGH_LEADS or 2 * case.size < path.smallest:
                path.smallest = min(path.smallest, case.size) if path.leads else case.size
                path.leads.append(case)

    def neediest(self) -> Hashable:
        return min(self._paths, key=lambda name: self._paths[name].served)

    def rarest_leads(self, count: int) -> list[Case]:
        """The smallest case of each of the branches that fewest cases reach."""
        branches = self._distinct(name for name in self._paths if isinstance(name, Branch))
        rarest = sorted(branches, key=lambda path: len(path.leads))
        leads = dict.fromkeys(min(path.leads, key=lambda case: case.size) for path in rarest)
        return [lead for lead in leads if 0 < lead.size <= OVERHEAD][:count]

    def least_cost(self, name: Hashable) -> int:
        return self._paths[name].smallest + OVERHEAD

    def lead(self, name: Hashable) -> Case:
        """A case that takes the path, more likely a cheap one with few axes of extent 1."""
        path = self._paths[name]
        enough = 2 * path.smallest + OVERHEAD // 2
        leads = sorted(
            (pick(self._random, path.leads) for _ in range(8)), key=lambda c: max(c.size, enough)
        )
        cheap = [lead for lead in leads[:3] if lead.size <= max(enough, 2 * leads[0].size)]
        return min(cheap, key=_ones) if self._random.random() < 0.7 else cheap[0]

    def choose(self, name: Hashable, offered: Mapping[Case, Sequence[Hashable]]) -> Case:
        """The case whose traits are newest to the path, for what it costs."""
        met = self._paths[name].traits

        def worth(case: Case) -> float:
            news = sum(1 / (1 + met[trait]) ** 2 for trait in offered[case])
            return news / (case.size + OVERHEAD)

        met.update(offered[best := max(offered, key=worth)])
        return best

    def count(self, wanted: Hashable, taken: Collection[Hashable]) -> None:
        """A case was made for the `wanted` path, and is of use to those `taken`."""
        for path in self._distinct(taken):
            path.effort += 1 if path is self._paths[wanted] else _BY_THE_WAY
        path = self._paths[wanted]
        path.misses = 0 if wanted in taken else path.misses + 1
        # No case comes back to what ran only on the first call.
        path.effort += _MISS * bool(path.misses) * max(1, path.misses - _PATIENCE)

    def start_over(self) -> None:
        """From now on, paths that the same cases take count as one."""
        merged: dict[tuple[int, ...], _Path] = {}
        for name, path in self._paths.items():
            fresh = _Path(list(path.leads), path.smallest)
            self._paths[name] = merged.setdefault(tuple(map(id, path.leads)), fresh)

    def _distinct(self, names: Iterable[Hashable]) -> Iterable[_Path]:
        return dict.fromkeys(map(self._paths.__getitem__, names))
