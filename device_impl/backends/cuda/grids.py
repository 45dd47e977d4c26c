"""Turns a launch's counts of threads into CUDA's blocks, and says what is wrong with bad ones."""

import math
import operator
from typing import NamedTuple

from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.errors import MissingFeature

Sizes = tuple[int, ...]

# These limits are the same on all of NVIDIA's GPUs.
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)
_MOST_THREADS = (1024, 1024, 64)
_MOST_SHARED = 227 << 10  # on the GPUs that have the most
_USUAL_BLOCK = 256


class Limits(NamedTuple):
    """For a block of one kernel on one GPU."""

    threads: int
    shared_bytes: int


def blocks_and_threads(launch: Launch, limits: Limits) -> tuple[Sizes, Sizes]:
    """Each in three axes."""
    grid, local = launch.grid, launch.local
    if not grid or len(grid) > 3 or min(grid) < 0:
        raise AdapterError(f"grid must be 1 to 3 counts of threads, none negative, not {grid}")
    if local is None:  # exactly the threads that were asked for run
        usual = min(_USUAL_BLOCK, limits.threads)
        local = (math.gcd(grid[0], usual), *(1 for _ in grid[1:]))
    if len(local) != len(grid) or min(local) < 1:
        raise AdapterError(f"local={local} needs a size of at least 1 for each axis of grid={grid}")
    if math.prod(local) > limits.threads or any(map(operator.gt, local, _MOST_THREADS)):
        raise AdapterError(
            f"local={local} has {math.prod(local)} threads; a block of {launch.entry} has at most "
            f"{limits.threads}, and at most {_MOST_THREADS} on its axes"
        )
    blocks = tuple(-(-threads // n) for threads, n in zip(grid, local, strict=True))
    if any(map(operator.gt, blocks, _MOST_BLOCKS)):
        raise AdapterError(
            f"grid={grid} with local={local} makes {blocks} blocks; CUDA takes {_MOST_BLOCKS}"
        )
    if not 0 <= launch.shared <= limits.shared_bytes:
        on_others = limits.shared_bytes < launch.shared <= _MOST_SHARED
        raise (MissingFeature if on_others else AdapterError)(
            f"shared={launch.shared}, but on this GPU {launch.entry} can have 0 to "
            f"{limits.shared_bytes} bytes of dynamic shared memory"
        )
    return (*blocks, 1, 1)[:3], (*local, 1, 1)[:3]
