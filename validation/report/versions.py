"""The files, drivers and packages behind a run, and which of them differ from its baseline's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from kernelproof.validation.report.rows import Column
from kernelproof.validation.report.stored import RunInfo
from kernelproof.validation.session.options import TIERS

_NONE = "none"


class Difference(NamedTuple):
    name: str
    before: str
    now: str


def versions_of(runs: Sequence[RunInfo]) -> dict[str, str]:
    """The version of each device, package and processor, by name."""
    found = []
    for info in runs:
        found += [("processor", info.processor)] if info.processor else []
        for device in info.devices:
            column = Column(device.backend, device.name, device.machine)
            found.append((f"device {column.label}", f"{device.name} ({device.version})"))
        found += info.versions.items()
        for machine, versions in info.remote_versions.items():
            found += [(f"{name} @ {machine}", value) for name, value in versions.items()]
    return _joined(found)


def sources_of(runs: Sequence[RunInfo], folder: str = "") -> dict[str, str]:
    """Each file's fingerprint. Old runs hold paths as typed, which `folder` makes relative."""
    found = []
    for info in runs:
        for name, digest in info.sources.items():
            path = PurePath(name)
            inside = folder and not info.folder and path.is_relative_to(folder)
            found.append((str(path.relative_to(folder) if inside else path), digest))
    return _joined(sorted(found))


class Differences:
    """How the code and the software of some runs differ from their baseline's."""

    def __init__(self, runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> None:
        self._runs, self._baseline = runs, baseline
        self._before, self._now = (sources_of(each, runs[0].folder) for each in (baseline, runs))
        versions = _differences(versions_of(baseline), versions_of(runs))
        self.versions = [d for d in versions if d.name != "processor" or _NONE not in d]
        # A file that a run does not list was unused only if the run lists all its files.
        sources = [
            difference
            for difference in _differences(self._before, self._now)
            if (difference.before != _NONE or _list_all(baseline))
            and (difference.now != _NONE or _list_all(runs))
        ]
        self.sources = sorted(sources, key=lambda difference: _NONE in difference)
        """Edited files come first."""
        self.uncompared = [] if _list_all(baseline) else self._now.keys() - self._before.keys()
        """The files of which the baseline has no record."""
        packages = {name for info in runs for name in info.versions}
        self._upgraded = {d.name for d in self.versions if _NONE not in d} & packages

    @cached_property
    def same_code(self) -> bool:
        """Both list the kernels' files, and none was edited or added."""
        # An adapter may write the same source under a new temporary name in each run.
        old = {_NONE, *self._before.values()}
        edited = any(d.now not in (old if d.before == _NONE else {_NONE}) for d in self.sources)
        return bool(self._before.keys() & self._now.keys()) and not edited

    @property
    def same_packages(self) -> bool:
        """No package that a kernel may compute with has another version."""
        return self._upgraded <= {"commit", "kernelproof", "system"}

    @cached_property
    def same_tier(self) -> bool:
        """Both took their cases from one tier, and the run got to its end."""
        tiers = {info.asked.source_of_cases for info in (*self._runs, *self._baseline)}
        return len(tiers) == 1 and tiers <= {*TIERS} and all(info.finished for info in self._runs)

    @property
    def same_generator(self) -> bool:
        """A tier should hold the same cases: the sources, commit and kernelproof are the same."""
        one_release = len({bool(info.folder) for info in (*self._runs, *self._baseline)}) == 1
        return one_release and not self.sources and not self._upgraded & {"kernelproof", "commit"}


def _list_all(runs: Sequence[RunInfo]) -> bool:
    """Runs from before there was a `folder` list only the files that they were given."""
    return all(info.finished and info.folder for info in runs)


def _differences(before: dict[str, str], now: dict[str, str]) -> list[Difference]:
    names = [name for name in now | before if before.get(name) != now.get(name)]
    return [Difference(name, before.get(name, _NONE), now.get(name, _NONE)) for name in names]


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Merged runs may each have their own value."""
    values: dict[str, set[str]] = defaultdict(set)
    for name, value in pairs:
        values[name].add(value)
    return {name: "; ".join(sorted(found)) for name, found in values.items()}
