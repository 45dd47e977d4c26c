"""Gives adapters their tensors as torch's: on the fenced memory itself, or on a GPU's copy."""

import platform
from collections.abc import Sequence

import torch

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.runtime.copies import Buffer, Copies, CopyingDriver, View
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver
from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome

_HEAD_START_CYCLES = 6_000_000  # a few milliseconds, enough to queue a sample's calls


class CpuDriver(Driver):
    def __init__(self) -> None:
        self.info = DeviceInfo(f"torch on {platform.machine()}", f"torch {torch.__version__}")

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        return _view(torch.from_numpy(allocation.memory), host, offset)


class _CudaBuffer(Buffer):
    def __init__(self, size: int, shift: int) -> None:
        super().__init__(size, shift)
        self.bytes = torch.empty(size, dtype=torch.uint8, device="cuda")

    def write(self, data: Array) -> None:
        self.bytes.copy_(torch.from_numpy(data))

    def read_into(self, data: Array) -> None:
        torch.from_numpy(data).copy_(self.bytes)


class CudaDriver(CopyingDriver[_CudaBuffer]):
    def __init__(self) -> None:
        self.info = DeviceInfo(
            torch.cuda.get_device_name(),
            f"torch {torch.__version__}",
            Arithmetic(fast_math=True),  # as in Triton's exp, which is the GPU's approximate one
            is_gpu=True,
            host_memory=False,
        )
        self.copies = Copies(_CudaBuffer)

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        return _view(self.copies.buffer(View(allocation, 0)).bytes, host, offset)

    def finish(self) -> None:
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:  # the CUDA context is unusable from here on
            raise Fault(Outcome.CRASHED, str(error).partition("\n")[0], fatal=True) from None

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


def _view(memory: torch.Tensor, host: Array, offset: int) -> torch.Tensor:
    strides = [stride // host.itemsize for stride in host.strides]
    return memory.view(getattr(torch, host.dtype.name)).as_strided(host.shape, strides, offset)


def open_driver(selector: str, threads: int) -> Driver:
    torch.set_num_threads(threads)
    if selector != "cuda":
        return CpuDriver()
    if not torch.cuda.is_available():
        raise Unavailable("needs an NVIDIA GPU, its driver and a CUDA build of torch")
    return CudaDriver()
