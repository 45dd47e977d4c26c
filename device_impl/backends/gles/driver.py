"""Opens a device. PyOpenGL is imported only once the system's libraries are known to exist."""

import ctypes
import os

from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.errors import Unavailable

_INSTALL = "apt-get install libegl1 libegl-mesa0 libgles2 libgl1-mesa-dri"


def open_driver(selector: str, threads: int) -> Driver:
    # With 0, llvmpipe works on the calling thread instead of waking a single helper.
    os.environ.setdefault("LP_NUM_THREADS", str(threads if threads > 1 else 0))
    try:
        for library in ("libEGL.so.1", "libGLESv2.so.2"):
            ctypes.CDLL(library)
    except OSError:
        raise Unavailable(f"needs the EGL and OpenGL ES libraries: {_INSTALL}") from None

    from kernelproof.device_impl.backends.gles.context import contexts
    from kernelproof.device_impl.backends.gles.dispatch import GlesDriver

    others: dict[str, None] = {}
    for context in contexts():
        if selector in context.vendor.lower() or selector in context.renderer.lower():
            return GlesDriver(context)
        others[str(context)] = None
    if others:
        raise Unavailable(f"no OpenGL ES device matches '{selector}'; found {'; '.join(others)}")
    raise Unavailable(f"needs a driver with OpenGL ES 3.1, such as Mesa: {_INSTALL}")
