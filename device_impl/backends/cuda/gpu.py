"""What the backends `cuda` and `torch:cuda` share: the GPU, its memory and its faults."""

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends.cuda.api import call, cu, open_gpu
from kernelproof.device_impl.backends.cuda.memory import Copy, ExactCopy, GuardedCopy, LooseCopy
from kernelproof.device_impl.backends.cuda.sanitizer import Sanitizer
from kernelproof.device_impl.backends.cuda.shared_memory import SharedMemory
from kernelproof.device_impl.runtime.driver import DeviceInfo, Driver
from kernelproof.device_impl.runtime.fences import GUARD_BYTES, MOST_GUARDED, Allocation, Role


class GpuDriver(Driver):
    """With a `tool`, the process runs under that tool of compute-sanitizer."""

    def __init__(self, version: str, tool: str, buffer_alignment: int = 1) -> None:
        name = call(cu.cuDeviceGetName, 256, open_gpu()).partition(b"\0")[0].decode()
        self._sanitizer = Sanitizer(tool) if tool else None
        self.info = DeviceInfo(
            name,
            f"{version}, {self._sanitizer.version}" if self._sanitizer else version,
            Arithmetic(fast_math=True),  # as in __expf and in Triton's exp
            is_gpu=True,
            host_memory=False,
            guard_pages=not tool,
            sanitizer=bool(tool),
            buffer_alignment=buffer_alignment,
        )
        self._shared_memory = None if tool else SharedMemory()
        self._copies: dict[Allocation, Copy] = {}

    def copy_of(self, allocation: Allocation) -> Copy:
        """It is made when it is first needed, and holds the canaries too."""
        if allocation not in self._copies:
            if self._sanitizer:
                copy: Copy = ExactCopy(allocation)
            elif allocation.guarded:
                copy = GuardedCopy(allocation)
            else:
                copy = LooseCopy(allocation, GUARD_BYTES * (len(self._copies) < MOST_GUARDED))
            copy.upload()
            self._copies[allocation] = copy
        return self._copies[allocation]

    def poison_shared_memory(self) -> None:
        """With what lies around this run's inputs."""
        if self._shared_memory and (first := next(iter(self._copies), None)):
            self._shared_memory.fill(Role.INPUT.value[first.placement.canary])

    def finish(self) -> None:
        try:
            call(cu.cuCtxSynchronize)
        finally:
            if self._sanitizer:  # its report says more than the driver's error
                self._sanitizer.check(self._copies.values())

    def download(self, allocation: Allocation) -> None:
        if copy := self._copies.get(allocation):
            copy.download()

    def upload(self, allocation: Allocation) -> None:
        if copy := self._copies.get(allocation):
            copy.upload()

    def release(self) -> None:
        self._copies.clear()
