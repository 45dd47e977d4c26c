import platform

import numpy as np

from kernelproof.device_impl.runtime.driver import DeviceInfo, Driver
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array


class NumpyDriver(Driver):
    def __init__(self) -> None:
        self.info = DeviceInfo(f"Python on {platform.machine()}", f"numpy {np.__version__}")

    def array(self, allocation: Allocation, host: Array, offset: int) -> Array:
        return host


def open_driver(_selector: str, _threads: int) -> Driver:
    np.seterr(all="ignore")  # cases hold infinities and NaN on purpose
    return NumpyDriver()
