"""PyOpenGL, set up for a headless context. Importing this needs the system's libraries."""

import ctypes
import importlib
import os
from typing import Any

# PyOpenGL reads both settings when its first module loads.
os.environ["PYOPENGL_PLATFORM"] = "egl"
_settings: Any = importlib.import_module("OpenGL")
_settings.ERROR_CHECKING = False  # the driver asks for errors once a launch, not after every call

egl: Any = importlib.import_module("OpenGL.EGL")
gl: Any = importlib.import_module("OpenGL.GLES3")


def egl_extension(name: str) -> Any:
    return importlib.import_module(f"OpenGL.EGL.EXT.{name}")


def gl_integer(name: int, index: int | None = None) -> int:
    value = ctypes.c_int64()
    if index is None:
        gl.glGetInteger64v(name, value)
    else:
        gl.glGetInteger64i_v(name, index, value)
    return value.value
