"""The files, drivers and packages behind a run, and which of them differ from its baseline's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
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


class Setting(NamedTuple):
    """What a run and its baseline have in common."""

    same_code: bool
    """Both list the kernels' files, and none was edited or added."""
    same_packages: bool
    """Of those that a kernel may compute with."""
    same_tier: bool
    """Both took their cases from one tier, and the run got to its end."""
    same_generator: bool
    """Nothing speaks of other cases in that tier: no other source, commit or kernelproof."""


def versions_of(runs: Sequence[RunInfo]) -> dict[str, str]:
    """Of everything but the source files."""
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
    """A run without a folder of its own has the paths as they were typed."""
    found = []
    for info in runs:
        for name, digest in info.sources.items():
            path = PurePath(name)
            inside = folder and not info.folder and path.is_relative_to(folder)
            found.append((str(path.relative_to(folder) if inside else path), digest))
    return _joined(sorted(found))


def changed_versions(runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> list[Difference]:
    differences = _differences(versions_of(baseline), versions_of(runs))
    return [d for d in differences if d.name != "processor" or _NONE not in d]


def changed_sources(runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> list[Difference]:
    """Edited files come first. A file that a run does not list was unused only if it lists all."""
    differences = [
        difference
        for difference in _differences(*_sources(runs, baseline))
        if (difference.before != _NONE or _list_all(baseline))
        and (difference.now != _NONE or _list_all(runs))
    ]
    return sorted(differences, key=lambda difference: _NONE in difference)


def uncompared_sources(runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> list[str]:
    """The files of which the baseline tells nothing."""
    before, now = _sources(runs, baseline)
    return [] if _list_all(baseline) else [name for name in now if name not in before]


def setting_of(runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> Setting:
    both = [*runs, *baseline]
    sources = changed_sources(runs, baseline)
    old_sources, new_sources = _sources(runs, baseline)
    # An adapter may write the same source under a new temporary name in each run.
    renamed = {Difference(n, _NONE, d) for n, d in new_sources.items() if d in old_sources.values()}
    edited = any(source.now != _NONE and source not in renamed for source in sources)
    versions = {d.name for d in changed_versions(runs, baseline) if _NONE not in d}
    versions &= {name for info in runs for name in info.versions}
    tiers = {info.asked.source_of_cases for info in both}
    one_release = "kernelproof" not in versions and len({bool(i.folder) for i in both}) == 1
    return Setting(
        same_code=bool(old_sources.keys() & new_sources.keys()) and not edited,
        same_packages=versions <= {"commit", "kernelproof", "system"},
        same_tier=len(tiers) == 1 and tiers <= {*TIERS} and all(info.finished for info in runs),
        same_generator=one_release and not sources and "commit" not in versions,
    )


def _sources(runs: Sequence[RunInfo], baseline: Sequence[RunInfo]) -> list[dict[str, str]]:
    return [sources_of(infos, runs[0].folder) for infos in (baseline, runs)]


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
