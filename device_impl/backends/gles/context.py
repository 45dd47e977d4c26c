"""Finds a device through EGL and makes an OpenGL ES 3.1 context on it current."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from kernelproof.device_impl.backends.gles.api import egl, egl_extension, gl, gl_integer

_PLATFORM_DEVICE = 0x313F
_PLATFORM_GBM = 0x31D7
_PLATFORM_SURFACELESS = 0x31DD
_DRM_NODES = Path("/dev/dri")
_MOST_DEVICES = 64
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader")


@attrs.frozen
class Context:
    """What a context says of itself."""

    vendor: str
    renderer: str
    version: str
    extensions: tuple[str, ...]
    max_groups: tuple[int, ...]
    max_local: tuple[int, ...]
    max_local_invocations: int
    max_storage_blocks: int
    max_storage_bytes: int
    storage_alignment: int

    def __str__(self) -> str:
        return f"{self.renderer} by {self.vendor}"

    @property
    def is_gpu(self) -> bool:
        return not any(name in self.renderer.lower() for name in _SOFTWARE_RENDERERS)


def contexts() -> Iterator[Context]:
    """Each device in turn, GPUs first. Its context stays current until the next is asked for."""
    for display in _displays():
        if display and egl.eglInitialize(display, None, None):
            if _make_current(display):
                yield _describe()
                egl.eglReleaseThread()
            egl.eglTerminate(display)


def _displays() -> Iterator[Any]:
    """Lazily, since opening one loads its driver. Mali offers only GBM and the default display."""
    offered = egl.eglQueryString(egl.EGL_NO_DISPLAY, egl.EGL_EXTENSIONS) or b""
    devices = _devices() if b"EGL_EXT_platform_device" in offered else []
    yield from (_display(_PLATFORM_DEVICE, d) for d in devices if not _is_software(d))
    if b"_platform_gbm" in offered:
        yield from (_display(_PLATFORM_GBM, device) for device in _gbm_devices())
    yield from (_display(_PLATFORM_DEVICE, d) for d in devices if _is_software(d))
    if b"EGL_MESA_platform_surfaceless" in offered:
        yield _display(_PLATFORM_SURFACELESS, None)
    yield egl.eglGetDisplay(egl.EGL_DEFAULT_DISPLAY)
    if not offered:  # a driver from before EGL had platforms takes a GBM device as it is
        yield from map(egl.eglGetDisplay, _gbm_devices())


def _display(platform: int, device: Any) -> Any:
    return egl_extension("platform_base").eglGetPlatformDisplayEXT(platform, device, None)


def _devices() -> list[Any]:
    devices, count = (egl.EGLDeviceEXT * _MOST_DEVICES)(), egl.EGLint()
    egl_extension("device_enumeration").eglQueryDevicesEXT(_MOST_DEVICES, devices, count)
    return list(devices[: count.value])


def _gbm_devices() -> Iterator[ctypes.c_void_p]:
    """Render nodes come first, since any user may open them."""
    for node in (*sorted(_DRM_NODES.glob("renderD*")), *sorted(_DRM_NODES.glob("card*"))):
        try:
            create = ctypes.CDLL("libgbm.so.1").gbm_create_device
            descriptor = os.open(node, os.O_RDWR)
        except OSError:
            continue
        create.restype = ctypes.c_void_p
        if device := create(descriptor):
            yield ctypes.c_void_p(device)
        else:
            os.close(descriptor)


def _is_software(device: Any) -> bool:
    offered = egl_extension("device_query").eglQueryDeviceStringEXT(device, egl.EGL_EXTENSIONS)
    return b"EGL_MESA_device_software" in (offered or b"")


def _make_current(display: Any) -> bool:
    egl.eglBindAPI(egl.EGL_OPENGL_ES_API)
    version = [egl.EGL_CONTEXT_MAJOR_VERSION, 3, egl.EGL_CONTEXT_MINOR_VERSION, 1, egl.EGL_NONE]
    context = egl.eglCreateContext(display, _config(display), egl.EGL_NO_CONTEXT, version)
    no_surface = egl.EGL_NO_SURFACE
    return bool(context and egl.eglMakeCurrent(display, no_surface, no_surface, context))


def _config(display: Any) -> Any:
    """Nothing is drawn, so a context needs no configuration unless its driver insists."""
    configs, count = (egl.EGLConfig * 1)(), egl.EGLint()
    if b"_no_config_context" not in (egl.eglQueryString(display, egl.EGL_EXTENSIONS) or b""):
        wanted = [egl.EGL_RENDERABLE_TYPE, egl.EGL_OPENGL_ES3_BIT, egl.EGL_SURFACE_TYPE, 0]
        egl.eglChooseConfig(display, [*wanted, egl.EGL_NONE], configs, 1, count)
    return configs[0]


def _describe() -> Context:
    return Context(
        vendor=gl.glGetString(gl.GL_VENDOR).decode(),
        renderer=gl.glGetString(gl.GL_RENDERER).decode(),
        version=gl.glGetString(gl.GL_VERSION).decode(),
        extensions=tuple(gl.glGetString(gl.GL_EXTENSIONS).decode().split()),
        max_groups=tuple(gl_integer(gl.GL_MAX_COMPUTE_WORK_GROUP_COUNT, i) for i in range(3)),
        max_local=tuple(gl_integer(gl.GL_MAX_COMPUTE_WORK_GROUP_SIZE, i) for i in range(3)),
        max_local_invocations=gl_integer(gl.GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
        max_storage_blocks=gl_integer(gl.GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
        max_storage_bytes=gl_integer(gl.GL_MAX_SHADER_STORAGE_BLOCK_SIZE),
        storage_alignment=gl_integer(gl.GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT),
    )
