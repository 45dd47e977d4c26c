"""Of a kernel's many builds, the fewest that still cover the classes of its cases."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set

import attrs

from kernelproof.device_impl.runtime.builds import Build
from kernelproof.validation.builds.covering import Cover, classes_of
from kernelproof.validation.builds.survey import Trial

_FEW_VALUES = 8  # a define with no more than these selects code; one with more holds a size
_FREE = 0.01  # the cost of trials whose builds are there already


@attrs.frozen
class Selection:
    trials: list[Trial]
    why: str = ""
    """Why the others are left out."""


def builds_of(trials: Sequence[Trial]) -> set[Build]:
    return {build for trial in trials for build in trial.builds}


def choose(trials: Sequence[Trial], built: Set[Build], most: float) -> Selection:
    """Trials that need at most so many builds beyond those that are `built` anyway."""
    wanted = builds_of(trials) - built
    if len(wanted) <= most:
        return Selection(list(trials))
    sharing: dict[frozenset[Build], list[Trial]] = defaultdict(list)
    for trial in trials:
        sharing[trial.builds & wanted].append(trial)
    groups, classes = list(sharing), _Classes(trials)
    cover = Cover([list(map(classes.of, sharing[builds])) for builds in groups])
    chosen: set[Build] = set()
    for index in cover.best_first(lambda index: len(groups[index] - chosen) or _FREE):
        if len(chosen | groups[index]) <= most or not chosen:
            chosen.update(groups[index])
            cover.take(index)
    for index, builds in enumerate(groups):
        if builds <= chosen:
            cover.take(index)
    singles, pairs = cover.percentages
    why = (
        f"all cases would take {len(wanted):,} builds; the {len(chosen):,} chosen cover "
        f"{singles}% of their classes and {pairs}% of the pairs, and the nightly tier makes all"
    )
    return Selection([trial for trial in trials if trial.builds & wanted <= chosen], why)


class _Classes:
    """Those of a trial's case, and what its builds and its adapter's path add."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._of_case = {case: classes_of(case) for case in {trial.case: 0 for trial in trials}}
        self._values: dict[str, set[str]] = defaultdict(set)
        for build in builds_of(trials):
            for name, value in build:
                self._values[name].add(value)

    def of(self, trial: Trial) -> list[Hashable]:
        settings = {pair for build in trial.builds for pair in build}
        return [
            *self._of_case[trial.case],
            *sorted(pair for pair in settings if len(self._values[pair[0]]) <= _FEW_VALUES),
            *((name, trial.case.dtype) for name in trial.choice),
            trial.path,
        ]
