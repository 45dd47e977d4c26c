"""What a backend implements. A driver lives in a worker process, one for each target."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.outcomes import Outcome

if TYPE_CHECKING:
    from kernelproof.device_impl.runtime.device import DeviceTensor
    from kernelproof.device_impl.runtime.fences import Allocation, Breach
    from kernelproof.device_impl.runtime.launch import Launch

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
    buffer_alignment: int = 1
    """The alignment in bytes that the backend's API promises for the start of a buffer."""
    max_elements: int | None = None
    """The size of the largest case that runs in reasonable time, over all its tensors."""
    features: tuple[str, ...] = ()
    """Optional abilities that a kernel may need, such as "fp16" and "subgroups"."""


class Fault(Exception):
    """Ends a run with a failing outcome. After a `fatal` one the worker is replaced."""

    def __init__(
        self,
        outcome: Outcome,
        message: str,
        fatal: bool = False,
        breach: "Breach | None" = None,
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.fatal = fatal
        self.breach = breach


class BuildError(Fault):
    def __init__(self, log: str) -> None:
        super().__init__(Outcome.BUILD_FAILED, log.strip())


class AdapterError(Fault):
    def __init__(self, message: str) -> None:
        super().__init__(Outcome.ADAPTER_ERROR, message)


class Driver:
    """One open device.

    A device with memory of its own keeps a copy of each allocation that a launch has used, fences
    included, and implements `download`, `upload` and `release`.
    """

    info: DeviceInfo

    def bind(self, launch: "Launch") -> BoundLaunch:
        """Build the source and check and convert the arguments. Calling the result runs it."""
        raise AdapterError("this backend has no launch; the function does the work on t.array")

    def array(self, tensor: "DeviceTensor") -> Any:
        """The tensor as an array of the backend's library, on the same memory."""
        raise AdapterError("t.array exists on the backends numpy and torch; use t.read() here")

    def finish(self) -> None:
        """Wait for all launches, and raise any `Fault` that the device reports."""

    def download(self, allocation: "Allocation") -> None:
        """Bring the allocation's host memory up to date."""

    def upload(self, allocation: "Allocation") -> None:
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
