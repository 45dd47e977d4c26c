"""What a backend implements. A driver lives in a worker process, for one kernel."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.dtypes import Array

BoundLaunch: TypeAlias = Callable[[], Any]


@attrs.frozen
class DeviceInfo:
    """What the rest of the framework knows about a device."""

    name: str
    version: str
    """The driver or compiler, with its version."""
    arithmetic: Arithmetic = attrs.field(factory=Arithmetic)
    is_gpu: bool = False
    emulated: bool = False
    host_memory: bool = True
    """Whether kernels work on the fenced memory itself, so that guard pages catch them."""
    guard_pages: bool = False
    """Whether its memory has guard pages. A fault on one tells no address and ends the worker."""
    sanitizer: bool = False
    """Whether it only watches a kernel's accesses. Outputs get no poison, and are not judged."""
    buffer_alignment: int = 1
    """The alignment in bytes that the backend's API promises for the start of a buffer."""
    max_elements: int | None = None
    """The size of the largest case that runs in reasonable time, over all its tensors."""
    features: tuple[str, ...] = ()
    """Optional abilities that a kernel may need, such as "fp16" and "subgroups"."""
    alternatives: tuple[str, ...] = attrs.field(default=(), eq=False)
    """The targets that get a case for which this device lacks a feature, in order."""
    vector_bits: int | None = None
    """The length of a vector, where the instruction set leaves that to the device."""


class Driver:
    """One open device. One with memory of its own is a `CopyingDriver`."""

    info: DeviceInfo
    subgroup_size: int | None = None
    """The size of subgroup that the kernel of the present run needs, if it has declared one."""

    def bind(self, launch: Launch) -> BoundLaunch:
        """Build the source and check and convert the arguments. Calling the result runs it."""
        raise AdapterError("this backend has no launch; the function does the work on t.array")

    def code_digest(self, launch: Launch) -> str | None:
        """Of the machine code of a launch that was bound, where it is not in a library."""
        return None

    def array(self, allocation: Allocation, host: Array, offset: int) -> Any:
        """A view of the allocation, `offset` elements in, as an array of the backend's library."""
        raise AdapterError("t.array exists on the backends numpy and torch; use t.read() here")

    def finish(self) -> None:
        """Wait for all launches, and raise any `Fault` that the device reports."""

    def download(self, allocation: Allocation) -> None:
        """Bring the allocation's host memory up to date."""

    def upload(self, allocation: Allocation) -> None:
        """Take note that the allocation's host memory has changed."""

    def release(self) -> None:
        """Forget the allocations of the run that has just ended, however it ended."""

    def elapsed(self, launches: Sequence[BoundLaunch]) -> float:
        """Run bound launches again, in order, and return the seconds that the device took."""
        start = time.perf_counter()
        for launch in launches:
            launch()
        self.finish()
        return time.perf_counter() - start
