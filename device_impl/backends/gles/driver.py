"""Opens a device, or says which of the system's libraries are missing."""

import ctypes
import importlib
import os
import shutil
from contextlib import suppress

from kernelproof.device_impl.backends.gles import loop_cap
from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.device_impl.toolchain.cache import cache_folder
from kernelproof.errors import Unavailable

_INSTALL = "apt-get install libegl1 libegl-mesa0 libgles2 libgl1-mesa-dri"
_ROOM_BYTES = 8 << 20

# Workers are forked after this, and so need not import PyOpenGL each. It loads no driver yet.
with suppress(Exception):  # without the libraries, which `open_driver` reports
    importlib.import_module(f"{__package__}.dispatch")


def open_driver(selector: str, threads: int) -> Driver:
    try:
        for library in ("libEGL.so.1", "libGLESv2.so.2"):
            ctypes.CDLL(library)
    except OSError:
        raise Unavailable(f"needs the EGL and OpenGL ES libraries: {_INSTALL}") from None

    from kernelproof.device_impl.backends.gles.context import contexts
    from kernelproof.device_impl.backends.gles.dispatch import GlesDriver

    _configure_mesa(threads)
    others: dict[str, None] = {}
    for context in contexts():
        if selector in context.vendor.lower() or selector in context.renderer.lower():
            return GlesDriver(context)
        others[str(context)] = None
    if others:
        raise Unavailable(f"no OpenGL ES device matches '{selector}'; found {'; '.join(others)}")
    raise Unavailable(f"needs a driver with OpenGL ES 3.1, such as Mesa: {_INSTALL}")


def _configure_mesa(threads: int) -> None:
    """Mesa reads these when it is loaded."""
    # With 0, llvmpipe works on the calling thread instead of waking a single helper.
    os.environ.setdefault("LP_NUM_THREADS", str(threads if threads > 1 else 0))
    # The cap on loops is compiled into a shader, but is no part of its key in Mesa's cache.
    folder = cache_folder("mesa" if loop_cap.raise_cap() else "mesa-capped")
    os.environ["MESA_SHADER_CACHE_DIR"] = str(folder)
    if shutil.disk_usage(folder).free < _ROOM_BYTES:  # writing its index would raise SIGBUS
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
