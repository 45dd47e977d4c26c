"""Buffer objects, and the errors that a driver reports."""

import ctypes
import weakref
from typing import Self

from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.runtime.copies import Buffer
from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.dtypes import Array
from kernelproof.errors import MissingFeature
from kernelproof.outcomes import Outcome


def raise_gl_error() -> None:
    """Raise what the driver has objected to since it was last asked."""
    code = gl.glGetError()
    if code == gl.GL_OUT_OF_MEMORY:
        raise MissingFeature("the device is out of memory")
    if code != gl.GL_NO_ERROR:
        raise Fault(Outcome.CRASHED, f"the driver reports GL error {code:#06x}", fatal=True)


class GlBuffer(Buffer):
    def __init__(self, size: int, shift: int) -> None:
        super().__init__(size, shift)
        self._name = int(gl.glGenBuffers(1))
        weakref.finalize(self, gl.glDeleteBuffers, 1, ctypes.c_uint(self._name)).atexit = False
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, self._name)
        gl.glBufferData(gl.GL_COPY_WRITE_BUFFER, shift + size, None, gl.GL_DYNAMIC_READ)
        raise_gl_error()

    @classmethod
    def holding(cls, data: Array) -> Self:
        buffer = cls(data.nbytes, 0)
        buffer.write(data)
        return buffer

    def write(self, data: Array) -> None:
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, self._name)
        address = ctypes.c_void_p(data.ctypes.data)
        gl.glBufferSubData(gl.GL_COPY_WRITE_BUFFER, self.shift, self.size, address)

    def read_into(self, data: Array) -> None:
        gl.glBindBuffer(gl.GL_COPY_READ_BUFFER, self._name)
        mapped = gl.glMapBufferRange(
            gl.GL_COPY_READ_BUFFER, self.shift, self.size, gl.GL_MAP_READ_BIT
        )
        if not mapped:
            raise_gl_error()
            raise Fault(Outcome.CRASHED, "the driver lost a buffer", fatal=True)
        ctypes.memmove(data.ctypes.data, mapped, self.size)
        gl.glUnmapBuffer(gl.GL_COPY_READ_BUFFER)

    def copy_to(self, other: Self) -> None:
        gl.glBindBuffer(gl.GL_COPY_READ_BUFFER, self._name)
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, other._name)
        gl.glCopyBufferSubData(
            gl.GL_COPY_READ_BUFFER, gl.GL_COPY_WRITE_BUFFER, self.shift, other.shift, self.size
        )

    def bind(self, target: int, binding: int, offset: int = 0, size: int | None = None) -> None:
        gl.glBindBufferRange(target, binding, self._name, self.shift + offset, size or self.size)
