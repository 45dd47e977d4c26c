"""torch on an NVIDIA GPU, working on the fenced copies that the backend `cuda` makes."""

from collections.abc import Sequence

import torch

from kernelproof.device_impl.backends.cuda.gpu import GpuDriver
from kernelproof.device_impl.backends.torch.views import strided_view
from kernelproof.device_impl.runtime.driver import BoundLaunch
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array

_HEAD_START_CYCLES = 6_000_000  # a few milliseconds, enough to queue a sample's calls


class CudaDriver(GpuDriver):
    def __init__(self, tool: str = "") -> None:
        super().__init__(f"torch {torch.__version__}", tool)
        torch.cuda.init()
        self._bytes: dict[Allocation, torch.Tensor] = {}

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        copy = self.copy_of(allocation)
        if allocation not in self._bytes:
            self._bytes[allocation] = torch.as_tensor(copy, device="cuda")
            self.poison_shared_memory()  # for the first launch, since the others are not seen
        skipped = copy.window.start // host.itemsize
        return strided_view(self._bytes[allocation], host, offset - skipped)

    def release(self) -> None:
        self._bytes.clear()
        super().release()

    def elapsed(self, launches: Sequence[BoundLaunch]) -> float:
        """The GPU is kept waiting while the calls are queued, so Python's own time is left out."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        for launch in launches:
            launch()
        end.record()
        self.finish()
        return float(start.elapsed_time(end)) / 1000
