"""Intel's runtime for CPUs, as pip installs it. It has half arithmetic and subgroups."""

import os
from functools import cache

from kernelproof.device_impl.backends.opencl.loader import cl, is_pocl, wheel_devices

INSTALL = "pip install 'kernelproof[intel]'"


def configure(threads: int) -> None:
    """The runtime reads this when it is loaded."""
    os.environ.setdefault("DPCPP_CPU_NUM_CUS", str(threads))


def is_intel(device: cl.Device) -> bool:
    """On Intel's processors, PoCL names Intel as its device's vendor too."""
    return "intel" in f"{device.vendor} {device.platform.vendor}".lower() and not is_pocl(device)


def is_cpu_runtime(device: cl.Device) -> bool:
    return is_intel(device) and bool(device.type & cl.device_type.CPU)


@cache
def devices() -> list[cl.Device]:
    """The wheel's own `.icd` file holds a placeholder for a path, so its library is opened here."""
    return wheel_devices("intel-opencl-rt", "libintelocl.so")
