"""Works out a launch's global and local size, and says what is wrong with a bad one."""

import math
import operator

import attrs

from kernelproof.device_impl.backends.opencl.features import INTEL_CPU
from kernelproof.device_impl.backends.opencl.programs import Entry
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.errors import MissingFeature

Sizes = tuple[int, ...]

# PoCL compiles a kernel anew for each local size, so few are used. One always divides the grid.
_CPU_GROUPS = (64, 8, 1)
_LARGEST_GROUPS = {4096: "PoCL", 8192: INTEL_CPU}


@attrs.frozen
class Limits:
    """What the device allows a launch."""

    is_cpu: bool
    group: int
    group_axes: Sizes
    local_bytes: int
    constant_bytes: int


def work_sizes(launch: Launch, entry: Entry, limits: Limits) -> tuple[Sizes, Sizes | None]:
    grid, local = launch.grid, launch.local
    if not grid or len(grid) > len(limits.group_axes) or min(grid) < 0:
        raise AdapterError(
            f"grid must be 1 to {len(limits.group_axes)} counts of work items, "
            f"none negative, not {grid}"
        )
    if local is None and entry.required_local:
        grid, local = _in_three_axes(grid), entry.required_local
    if local is None:
        if not limits.is_cpu:
            return grid, None
        fitting = (n for n in _CPU_GROUPS if grid[0] % n == 0 and n <= entry.largest_group)
        return grid, (next(fitting), *(1 for _ in grid[1:]))
    _check_local(local, grid, entry, limits)
    return tuple(-(-items // n) * n for items, n in zip(grid, local, strict=True)), local


def _check_local(local: Sizes, grid: Sizes, entry: Entry, limits: Limits) -> None:
    if len(local) != len(grid) or min(local) < 1:
        raise AdapterError(f"local={local} needs a size of at least 1 for each axis of grid={grid}")
    if entry.required_local not in (None, _in_three_axes(local)):
        raise AdapterError(
            f"local={local}, but {entry.name} declares reqd_work_group_size{entry.required_local}"
        )
    items = math.prod(local)
    if items > limits.group or any(map(operator.gt, local, limits.group_axes)):
        message = (
            f"local={local} has {items} work items; a group on this device has at most "
            f"{limits.group}, and at most {limits.group_axes} on its axes"
        )
        for size, where in _LARGEST_GROUPS.items():
            if items <= size:
                raise MissingFeature(f"{message}; {where} takes {size}")
        raise AdapterError(message)


def _in_three_axes(sizes: Sizes) -> Sizes:
    return (*sizes, 1, 1)[:3]
