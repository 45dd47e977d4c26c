"""The device's copies of fenced memory."""

import ctypes

import numpy as np

from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.runtime.driver import Fault
from kernelproof.dtypes import Array
from kernelproof.errors import Unsupported
from kernelproof.outcomes import Outcome


def raise_gl_error() -> None:
    """Raise what the driver has objected to since it was last asked."""
    code = gl.glGetError()
    if code == gl.GL_OUT_OF_MEMORY:
        raise Unsupported("the device is out of memory")
    if code != gl.GL_NO_ERROR:
        raise Fault(Outcome.CRASHED, f"the driver reports GL error {code:#06x}", fatal=True)


class Buffer:
    """Bytes on the device. They start `shift` bytes into their buffer object.

    A storage block can be bound only at aligned offsets, so it is the shift that lets one start at
    any element.
    """

    def __init__(self, size: int, shift: int = 0) -> None:
        self.name = int(gl.glGenBuffers(1))
        self.size = size
        self.shift = shift
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, self.name)
        gl.glBufferData(gl.GL_COPY_WRITE_BUFFER, shift + size, None, gl.GL_DYNAMIC_READ)
        raise_gl_error()

    @classmethod
    def holding(cls, data: Array, shift: int = 0) -> "Buffer":
        buffer = cls(data.nbytes, shift)
        buffer.write(data)
        return buffer

    def write(self, data: Array) -> None:
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, self.name)
        address = ctypes.c_void_p(data.ctypes.data)
        gl.glBufferSubData(gl.GL_COPY_WRITE_BUFFER, self.shift, self.size, address)

    def read(self, into: Array | None = None) -> Array:
        data = np.empty(self.size, np.uint8) if into is None else into
        gl.glBindBuffer(gl.GL_COPY_READ_BUFFER, self.name)
        mapped = gl.glMapBufferRange(
            gl.GL_COPY_READ_BUFFER, self.shift, self.size, gl.GL_MAP_READ_BIT
        )
        if not mapped:
            raise_gl_error()
            raise Fault(Outcome.CRASHED, "the driver lost a buffer", fatal=True)
        ctypes.memmove(data.ctypes.data, mapped, self.size)
        gl.glUnmapBuffer(gl.GL_COPY_READ_BUFFER)
        return data

    def copy(self, shift: int) -> "Buffer":
        other = Buffer(self.size, shift)
        gl.glBindBuffer(gl.GL_COPY_READ_BUFFER, self.name)
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, other.name)
        gl.glCopyBufferSubData(
            gl.GL_COPY_READ_BUFFER, gl.GL_COPY_WRITE_BUFFER, self.shift, shift, self.size
        )
        return other

    def merge(self, twins: list["Buffer"], original: Array) -> None:
        """Take over the bytes that have changed in copies made when this one held `original`."""
        merged = self.read()
        for twin in twins:
            data = twin.read()
            np.copyto(merged, data, where=data != original)
        self.write(merged)

    def bind(self, target: int, binding: int, offset: int = 0, size: int | None = None) -> None:
        gl.glBindBufferRange(target, binding, self.name, self.shift + offset, size or self.size)

    def delete(self) -> None:
        gl.glDeleteBuffers(1, ctypes.c_uint(self.name))
