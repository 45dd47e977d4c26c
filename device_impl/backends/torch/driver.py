"""Gives adapters their tensors as torch's: on the fenced memory itself, or on a GPU's copy."""

import platform

import torch

from kernelproof.device_impl.backends.torch import cuda
from kernelproof.device_impl.backends.torch.views import strided_view
from kernelproof.device_impl.runtime.driver import DeviceInfo, Driver
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array


class CpuDriver(Driver):
    def __init__(self) -> None:
        self.info = DeviceInfo(f"torch on {platform.machine()}", f"torch {torch.__version__}")

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        return strided_view(torch.from_numpy(allocation.memory), host, offset)


def open_driver(selector: str, threads: int) -> Driver:
    torch.set_num_threads(threads)
    return cuda.CudaDriver() if selector.startswith("cuda") else CpuDriver()
