import platform
from collections.abc import Sequence

import torch

from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver, Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome

_HEAD_START_CYCLES = 6_000_000  # a few milliseconds, enough to queue a sample's calls


class CpuDriver(Driver):
    def __init__(self) -> None:
        self.info = DeviceInfo(f"torch on {platform.machine()}", f"torch {torch.__version__}")

    def array(self, tensor: DeviceTensor) -> torch.Tensor:
        stored = self._memory(tensor.allocation).view(getattr(torch, tensor.dtype.storage.name))
        return stored.as_strided(tensor.shape, tensor.strides, tensor.offset)

    def _memory(self, allocation: Allocation) -> torch.Tensor:
        return torch.from_numpy(allocation.memory)


class CudaDriver(CpuDriver):
    def __init__(self) -> None:
        version = f"torch {torch.__version__}"
        self.info = DeviceInfo(
            torch.cuda.get_device_name(), version, is_gpu=True, host_memory=False
        )
        self._copies: dict[Allocation, torch.Tensor] = {}

    def _memory(self, allocation: Allocation) -> torch.Tensor:
        if allocation not in self._copies:
            self._copies[allocation] = torch.from_numpy(allocation.memory).cuda()
        return self._copies[allocation]

    def finish(self) -> None:
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:  # the CUDA context is unusable from here on
            raise Fault(Outcome.CRASHED, str(error).partition("\n")[0], fatal=True) from None

    def download(self, allocation: Allocation) -> None:
        if allocation in self._copies:
            torch.from_numpy(allocation.memory).copy_(self._copies[allocation])

    def upload(self, allocation: Allocation) -> None:
        if allocation in self._copies:
            self._copies[allocation].copy_(torch.from_numpy(allocation.memory))

    def release(self) -> None:
        self._copies.clear()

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


def open_driver(selector: str, threads: int) -> Driver:
    torch.set_num_threads(threads)
    if selector != "cuda":
        return CpuDriver()
    if not torch.cuda.is_available():
        raise Unavailable("needs an NVIDIA GPU, its driver and a CUDA build of torch")
    return CudaDriver()
