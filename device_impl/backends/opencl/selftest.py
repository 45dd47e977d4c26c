"""Tries a driver on a kernel that is known to be right, so that it gets no right kernel blamed."""

from pathlib import Path

import numpy as np

from kernelproof.device_impl.backends.opencl import oclgrind
from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.backends.opencl.runner import OpenClDriver
from kernelproof.device_impl.runtime.device import Device
from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.launch import Source
from kernelproof.errors import Unavailable, Unsupported

# Built-in functions on the widest vectors are what a misconfigured compiler gets wrong.
KERNEL = Source("""
__kernel void self_test(__global const float *x, __global float *y, __global const float *offset) {
    float16 wide = vload16(get_global_id(0), x);
    vstore16(fmax(fabs(wide), 2.0f) + *offset, get_global_id(0), y);
}
""")


def works_on_host_memory(device: cl.Device) -> bool:
    """Raises `Unavailable` for a broken driver, unless that takes the process down with it."""
    is_cpu = device.type & cl.device_type.CPU and not oclgrind.is_oclgrind(device)
    try:
        # Not every CPU driver works on host memory at any alignment; the others make a copy.
        for host_memory in (True, False) if is_cpu else (False,):
            if _computes_rightly(OpenClDriver(device, host_memory)):
                return host_memory
    except (Fault, Unsupported, cl.Error) as error:
        raise Unavailable(f"its self-test failed: {error}") from None
    raise Unavailable("its self-test gave wrong values")


def _computes_rightly(driver: OpenClDriver) -> bool:
    device = Device(driver, Path(__file__).parent, Placement(), before_launch=lambda: None)
    values = np.arange(-16, 17, dtype=np.float32)  # 33, so that the tensors are barely aligned
    x, y = device.tensor(values), device.tensor(np.zeros_like(values))
    try:
        device.launch(KERNEL, "self_test", args=[x, y, x[19:]], grid=2)
        return np.array_equal(y.read(), [*(np.maximum(abs(values[:32]), 2) + values[19]), 0])
    finally:
        driver.release()
