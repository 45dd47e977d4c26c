"""Finds a device through EGL and makes an OpenGL ES 3.1 context on it current."""

from collections.abc import Iterator
from typing import Any

import attrs

from kernelproof.device_impl.backends.gles.api import egl, egl_extension, gl, gl_integer

_PLATFORM_DEVICE = 0x313F
_PLATFORM_SURFACELESS = 0x31DD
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
    for platform, device in _platforms():
        display = egl_extension("platform_base").eglGetPlatformDisplayEXT(platform, device, None)
        if display and egl.eglInitialize(display, None, None):
            if _make_current(display):
                yield _describe()
                egl.eglReleaseThread()
            egl.eglTerminate(display)


def _platforms() -> list[tuple[int, Any]]:
    offered = egl.eglQueryString(egl.EGL_NO_DISPLAY, egl.EGL_EXTENSIONS) or b""
    platforms: list[tuple[int, Any]] = []
    if b"EGL_EXT_platform_device" in offered:
        devices, count = (egl.EGLDeviceEXT * _MOST_DEVICES)(), egl.EGLint()
        egl_extension("device_enumeration").eglQueryDevicesEXT(_MOST_DEVICES, devices, count)
        platforms += [
            (_PLATFORM_DEVICE, device)
            for device in sorted(devices[: count.value], key=_is_software)
        ]
    if b"EGL_MESA_platform_surfaceless" in offered:
        platforms.append((_PLATFORM_SURFACELESS, None))
    return platforms


def _is_software(device: Any) -> bool:
    offered = egl_extension("device_query").eglQueryDeviceStringEXT(device, egl.EGL_EXTENSIONS)
    return b"EGL_MESA_device_software" in (offered or b"")


def _make_current(display: Any) -> bool:
    egl.eglBindAPI(egl.EGL_OPENGL_ES_API)
    version = [egl.EGL_CONTEXT_MAJOR_VERSION, 3, egl.EGL_CONTEXT_MINOR_VERSION, 1, egl.EGL_NONE]
    context = egl.eglCreateContext(display, egl.EGLConfig(), egl.EGL_NO_CONTEXT, version)
    no_surface = egl.EGL_NO_SURFACE
    return bool(context and egl.eglMakeCurrent(display, no_surface, no_surface, context))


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
