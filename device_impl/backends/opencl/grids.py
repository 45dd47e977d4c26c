"""Works out a launch's global and local size, and says what is wrong with a bad one."""

import math
import operator

from kernelproof.device_impl.backends.opencl import intel
from kernelproof.device_impl.backends.opencl.features import INTEL_CPU
from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.backends.opencl.programs import BuiltKernel
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.errors import MissingFeature

Sizes = tuple[int, ...]

# PoCL compiles a kernel anew for each local size, so few are used. One always divides the grid.
_CPU_GROUPS = (64, 8, 1)
_LARGEST_GROUPS = {4096: "PoCL", 8192: INTEL_CPU}


def work_sizes(
    launch: Launch, kernel: BuiltKernel, device: cl.Device
) -> tuple[Sizes, Sizes | None]:
    grid, local = launch.grid, launch.local
    if not grid or len(grid) > device.max_work_item_dimensions or min(grid) < 0:
        raise AdapterError(
            f"grid must be 1 to {device.max_work_item_dimensions} counts of work items, "
            f"none negative, not {grid}"
        )
    if local is None and kernel.required_local:
        grid, local = _in_three_axes(grid), kernel.required_local
    if local is None:
        if not device.type & cl.device_type.CPU or intel.is_intel(device):
            return grid, None
        fitting = (n for n in _CPU_GROUPS if grid[0] % n == 0 and n <= kernel.largest_group)
        return grid, (next(fitting), *(1 for _ in grid[1:]))
    _check_local(local, grid, kernel, device)
    return tuple(-(-items // n) * n for items, n in zip(grid, local, strict=True)), local


def _check_local(local: Sizes, grid: Sizes, kernel: BuiltKernel, device: cl.Device) -> None:
    if len(local) != len(grid) or min(local) < 1:
        raise AdapterError(f"local={local} needs a size of at least 1 for each axis of grid={grid}")
    if kernel.required_local not in (None, _in_three_axes(local)):
        raise AdapterError(
            f"local={local}, but {kernel.name} declares reqd_work_group_size{kernel.required_local}"
        )
    items = math.prod(local)
    most, most_on_axes = device.max_work_group_size, tuple(device.max_work_item_sizes)
    if items > most or any(map(operator.gt, local, most_on_axes)):
        message = (
            f"local={local} has {items} work items; a group on this device has at most "
            f"{most}, and at most {most_on_axes} on its axes"
        )
        for size, where in _LARGEST_GROUPS.items():
            if items <= size:
                raise MissingFeature(f"{message}; {where} takes {size}")
        raise AdapterError(message)


def _in_three_axes(sizes: Sizes) -> Sizes:
    return (*sizes, 1, 1)[:3]
