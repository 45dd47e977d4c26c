"""Imports pyopencl for the other modules, and loads drivers that come as wheels."""

import ctypes
import os
import warnings
from importlib import metadata
from pathlib import Path

from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache

# Drivers cache their own builds. pyopencl's cache on top would lose the kernels' argument info.
os.environ["PYOPENCL_NO_CACHE"] = "1"

import pyopencl as cl

__all__ = ["cl"]

PYOPENCL_HEADERS = Path(cl.__file__).with_name("cl")

# pyopencl's loader opens every driver that came as a wheel into the folder that this names. They
# are opened on demand instead, since each brings its own LLVM, and Oclgrind's aborts beside Mesa's.
# Older loaders crash if the variable is not set.
os.environ["PYOPENCL_HOME"] = os.devnull
warnings.filterwarnings("ignore", category=cl.CompilerWarning)

_ListPlatforms = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)


def configure_pocl(threads: int) -> None:
    """PoCL reads these when it is loaded."""
    os.environ["POCL_CACHE_DIR"] = str(pocl_cache().folder)
    for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):  # renamed in PoCL 4
        os.environ.setdefault(name, str(threads))


def is_pocl(device: cl.Device) -> bool:
    return device.platform.name == "Portable Computing Language"


def driver_name(device: cl.Device) -> str:
    platform = device.platform.name
    return f"{platform} {device.driver_version.removeprefix(platform).strip()}"


def system_devices() -> list[cl.Device]:
    """The devices of the installed drivers, GPUs first. A platform may be listed twice."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # this is how the loader says that there are none
        return []
    devices = {device.int_ptr: device for p in platforms for device in _devices_of(p)}
    return sorted(devices.values(), key=lambda device: not device.type & cl.device_type.GPU)


def wheel_devices(distribution: str, library: str) -> list[cl.Device]:
    """The devices of the driver in a wheel, if that is installed. `library` is a pattern."""
    try:
        files = metadata.files(distribution) or []
    except metadata.PackageNotFoundError:
        return []
    paths = [Path(file.locate()) for file in files if file.match(library)]
    return [device for path in paths for device in _devices_of(_platform_in(path))]


def _platform_in(library: Path) -> cl.Platform:
    look_up = ctypes.CDLL(str(library)).clGetExtensionFunctionAddress
    look_up.restype = ctypes.c_void_p
    handle = ctypes.c_size_t()
    _ListPlatforms(look_up(b"clIcdGetPlatformIDsKHR"))(1, ctypes.byref(handle), None)
    return cl.Platform.from_int_ptr(handle.value)


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver without its hardware
        return []
