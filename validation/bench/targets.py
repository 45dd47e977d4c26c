"""Geometric means over the rows that memory binds, beside the built-in kernels' targets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import geometric_mean

import attrs

from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.validation.bench.results import Timing
from kernelproof.validation.bench.rows import MEMORY_BOUND, WITHOUT_TARGET

SHARE, FASTER_PEER = "share of copy bandwidth", "the faster peer"


@attrs.frozen
class Mean:
    backend: str
    kernel: str | None
    """None for the built-in kernels, which count together."""
    measure: str
    """The share of copy bandwidth, or else how many times as fast as this peer."""
    rows: int
    mean: float
    least: float
    least_row: str
    mean_target: float | None
    least_target: float | None
    disturbed: bool
    met: bool | None
    """None where there is no target, or where rows are lacking that could decide it."""


def means(
    timings: Sequence[Timing], devices: Mapping[str, DeviceInfo], built_in: bool
) -> list[Mean]:
    groups: dict[tuple[str, str | None, str], list[tuple[float, Timing]]] = defaultdict(list)
    for timing in timings:
        if built_in and timing.name in WITHOUT_TARGET:
            continue
        if timing.operations is None and not timing.untimed_host_work:
            for measure, value in _measures(timing).items():
                kernel = None if built_in else timing.kernel
                groups[timing.backend, kernel, measure].append((value, timing))
    found = []
    for (backend, kernel, measure), entries in groups.items():
        standard = {t.name for _, t in entries if t.standard and not t.fits_cache}
        targets = _targets(backend, devices[backend]) if built_in and standard else {}
        of_mean, of_each = targets.get(measure, (None, None))
        mean = geometric_mean(value for value, _ in entries)
        least, worst = min(entries, key=lambda entry: entry[0])
        disturbed, met = any(timing.disturbed for _, timing in entries), None
        if of_mean and len(standard) == len(MEMORY_BOUND):
            met = mean >= of_mean and least >= (of_each or 0)
        figures = len(entries), mean, least, worst.name, of_mean, of_each
        found.append(Mean(backend, kernel, measure, *figures, disturbed, met))
    return sorted(found, key=lambda mean: (mean.backend, mean.kernel or ""))


def _measures(timing: Timing) -> dict[str, float]:
    measures = {SHARE: timing.bandwidth_share} if timing.bandwidth_share else {}
    ratios = {peer: seconds / timing.seconds for peer, seconds in timing.peers.items()}
    return measures | ratios | ({FASTER_PEER: min(ratios.values())} if ratios else {})


def _targets(target: str, device: DeviceInfo) -> Mapping[str, tuple[float, float | None]]:
    """For each measure, the target of the mean and that of every row."""
    stated = getattr(part_of(target, "benchmark"), "speed_targets", None)
    return stated(device) if stated else {}
