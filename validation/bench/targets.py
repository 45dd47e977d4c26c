"""Geometric means over the rows that memory binds, beside the built-in kernels' targets.

A backend states those in its `benchmark.py`, by measure. A matrix product counts in no
mean, but may have a target of its own, under a measure such as "torch eager on matmul_f32".
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import geometric_mean

import attrs

from kernelproof.device_impl.backends import part_of
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.validation.bench.results import Timing
from kernelproof.validation.bench.rows import MEMORY_BOUND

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

    @property
    def is_share(self) -> bool:
        return self.measure in (SHARE, f"{SHARE} on {self.least_row}")


def means(
    timings: Sequence[Timing], devices: Mapping[str, DeviceInfo], built_in: bool
) -> list[Mean]:
    groups: dict[tuple[str, str | None, str], list[tuple[float, Timing]]] = defaultdict(list)
    rows_with_targets: list[Mean] = []
    for timing in timings:
        if timing.untimed_host_work:
            continue
        for measure, value in _measures(timing).items():
            if timing.operations is None:
                kernel = None if built_in else timing.kernel
                groups[timing.backend, kernel, measure].append((value, timing))
            elif built_in and timing.standard:
                rows_with_targets += _row_target(timing, devices[timing.backend], measure, value)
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
    return sorted(found + rows_with_targets, key=lambda mean: (mean.backend, mean.kernel or ""))


def _row_target(timing: Timing, device: DeviceInfo, against: str, ratio: float) -> list[Mean]:
    measure = f"{against} on {timing.name}"
    target, _ = _targets(timing.backend, device).get(measure, (None, None))
    if target is None:
        return []
    figures = 1, ratio, ratio, timing.name, target, None
    return [Mean(timing.backend, None, measure, *figures, timing.disturbed, ratio >= target)]


def _measures(timing: Timing) -> dict[str, float]:
    measures = {SHARE: timing.bandwidth_share} if timing.bandwidth_share else {}
    ratios = {peer: seconds / timing.seconds for peer, seconds in timing.peers.items()}
    return measures | ratios | ({FASTER_PEER: min(ratios.values())} if ratios else {})


def _targets(target: str, device: DeviceInfo) -> Mapping[str, tuple[float, float | None]]:
    """For each measure, the target of the mean and that of every row."""
    stated = getattr(part_of(target, "benchmark"), "speed_targets", None)
    return stated(device) if stated else {}
