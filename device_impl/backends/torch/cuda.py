"""torch on an NVIDIA GPU, working on copies of the fenced memory."""

from collections.abc import Sequence

import torch

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends.torch.views import strided_view
from kernelproof.device_impl.runtime.copies import Buffer, Copies, CopyingDriver, View
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo
from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome

_HEAD_START_CYCLES = 6_000_000  # a few milliseconds, enough to queue a sample's calls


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
        if not torch.cuda.is_available():
            raise Unavailable("needs an NVIDIA GPU, its driver and a CUDA build of torch")
        self.info = DeviceInfo(
            torch.cuda.get_device_name(),
            f"torch {torch.__version__}",
            Arithmetic(fast_math=True),  # as in Triton's exp, which is the GPU's approximate one
            is_gpu=True,
            host_memory=False,
        )
        self.copies = Copies(_CudaBuffer)

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        return strided_view(self.copies.buffer(View(allocation, 0)).bytes, host, offset)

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
