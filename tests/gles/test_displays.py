"""Drivers that offer neither EGL devices nor Mesa's surfaceless platform, as Mali's does not."""

import subprocess
import sys

import pytest

# Mesa plays the part: its surfaceless display is handed out only where such a driver has one.
SCRIPT = """
import ctypes, pathlib, sys
from unittest import mock
from kernelproof.device_impl.backends.gles import context, driver

offered, way, nodes = sys.argv[1:]
egl, real_query = context.egl, context.egl.eglQueryString
working = context._display(0x31DD, None)
GBM_DEVICE = 0x1234

def query(display, name):
    return real_query(display, name).replace(b"_no_config", b"") if display else offered.encode()

def platform_display(platform, device):
    return working if (way, platform, device.value) == ("gbm", 0x31D7, GBM_DEVICE) else None

def display(native):
    given = getattr(native, "value", None)
    return working if (way, given) in [("default", None), ("native", GBM_DEVICE)] else None

def library(name, *args, original=ctypes.CDLL, **kwargs):
    if name != "libgbm.so.1":
        return original(name, *args, **kwargs)
    return mock.Mock(gbm_create_device=mock.Mock(return_value=GBM_DEVICE))

egl.eglQueryString, egl.eglGetDisplay, ctypes.CDLL = query, display, library
context._display, context._DRM_NODES = platform_display, pathlib.Path(nodes)
print(driver.open_driver("", 1).info.version)
"""


@pytest.mark.parametrize(
    ("offered", "way"),
    [
        ("EGL_EXT_platform_base", "default"),
        ("EGL_EXT_platform_base EGL_KHR_platform_gbm", "gbm"),
        ("", "native"),
    ],
)
def test_a_display_is_found(llvmpipe, tmp_path, offered, way):
    (tmp_path / "renderD128").touch()
    command = [sys.executable, "-c", SCRIPT, offered, way, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.startswith("OpenGL ES 3."), done.stderr


def test_importing_a_driver_opens_none(gles):
    script = """
import os, pathlib
import kernelproof.device_impl.backends.gles.driver, kernelproof.device_impl.backends.opencl.driver
print(len(os.listdir("/proc/self/task")), pathlib.Path("/proc/self/maps").read_text())
"""
    command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", script]
    threads, _, libraries = subprocess.check_output(command, text=True).partition(" ")
    assert threads == "1"
    assert not [name for name in ("LLVM", "libpocl", "libEGL_") if name in libraries]
