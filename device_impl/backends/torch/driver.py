"""Gives adapters their tensors as torch's: on the fenced memory itself, or on a GPU's copy."""

import platform
from contextlib import ExitStack

import torch

from kernelproof.device_impl.backends.torch import interpreter, triton_launches
from kernelproof.device_impl.backends.torch.views import strided_view
from kernelproof.device_impl.runtime.driver import DeviceInfo, Driver
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable

# Triton's interpreter takes about a millisecond for each program of a launch.
_MOST_PROGRAMS = 300
interpreter.import_triton()  # here, so that each worker need not


class CpuDriver(Driver):
    def __init__(self) -> None:
        self.info = DeviceInfo(f"torch on {platform.machine()}", f"torch {torch.__version__}")
        self._for_life = ExitStack()
        self._for_life.enter_context(interpreter.interpreting(_MOST_PROGRAMS))

    def array(self, allocation: Allocation, host: Array, offset: int) -> torch.Tensor:
        return strided_view(torch.from_numpy(allocation.memory), host, offset)


def open_driver(selector: str, threads: int) -> Driver:
    torch.set_num_threads(threads)
    device, _, tool = selector.partition(":")
    driver = _cuda_driver(tool) if device == "cuda" else CpuDriver()
    triton_launches.watch(compiled=device == "cuda")  # last, to wrap the interpreter's launches
    return driver


def _cuda_driver(tool: str) -> Driver:
    if not torch.cuda.is_available():
        raise Unavailable("needs an NVIDIA GPU, its driver and a CUDA build of torch")
    from kernelproof.device_impl.backends.torch.cuda import CudaDriver  # needs NVIDIA's bindings

    return CudaDriver(tool)
