"""NVIDIA's driver API, with its errors as faults."""

from collections.abc import Callable
from typing import Any

from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.errors import MissingFeature, Unavailable
from kernelproof.outcomes import Outcome

try:
    from cuda.bindings import driver as cu
except ImportError:
    raise Unavailable("needs `pip install 'kernelproof[cuda]'`") from None

__all__ = ["cu"]

STATUS = cu.CUresult
_ILLEGAL = (
    "accessed an illegal address, in shared memory or far from any tensor; "
    "--sanitize names the line"
)


class CudaError(Fault):
    """It is fatal, since after a fault in a kernel every call of the process fails."""

    def __init__(self, status: Any) -> None:
        self.status = status
        if status == STATUS.CUDA_ERROR_ILLEGAL_ADDRESS:
            super().__init__(Outcome.OUT_OF_BOUNDS, _ILLEGAL, fatal=True)
        else:
            words = (cu.cuGetErrorString(status)[1] or b"").decode()
            super().__init__(Outcome.CRASHED, f"{status.name}: {words}", fatal=True)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, if it has one."""
    status, *results = function(*args)
    if status == STATUS.CUDA_ERROR_OUT_OF_MEMORY:
        raise MissingFeature("the GPU is out of memory; it takes one with more that is free")
    if status != STATUS.CUDA_SUCCESS:
        raise CudaError(status)
    return results[0] if results else None


def open_gpu() -> Any:
    """The first visible GPU. Its primary context, which torch uses too, becomes current."""
    try:
        call(cu.cuInit, 0)
        device = call(cu.cuDeviceGet, 0)
        call(cu.cuCtxSetCurrent, call(cu.cuDevicePrimaryCtxRetain, device))
    except RuntimeError:  # there is no libcuda
        raise Unavailable("needs an NVIDIA GPU and its driver") from None
    except (CudaError, MissingFeature) as error:
        raise Unavailable(f"needs an NVIDIA GPU that nvidia-smi lists ({error})") from None
    return device


def attribute(name: str) -> int:
    """Of the GPU that is open."""
    code = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, code, call(cu.cuCtxGetDevice)))
