"""Gives a kernel a pointer to any address in fenced memory. OpenCL itself passes only buffers.

What a launch does with buffers that overlap is undefined, so views of one tensor never get such.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.runtime.copies import Buffer, Copies, View
from kernelproof.dtypes import Array
from kernelproof.errors import MissingFeature


def reach(view: View) -> int:
    """The bytes that a kernel may touch from a view's start on. No buffer may be empty."""
    return max(1, view.allocation.end + view.allocation.overread - view.offset)


def in_place(queue: cl.CommandQueue, views: Sequence[View]) -> dict[View, cl.Buffer]:
    """For devices that work on the host's memory itself, where guard pages catch them.

    To such a device a buffer is just an address, as the self-test has shown, so each can end where
    the next view starts.
    """
    pointers = {}
    for view in set(views):
        starts = (other.offset for other in views if other.allocation is view.allocation)
        size = min([reach(view), *(start - view.offset for start in starts if start > view.offset)])
        pointers[view] = _on_host(queue, view.allocation.memory, view.offset, size)
    return pointers


class DeviceBuffer(Buffer):
    """For devices with memory of their own, where a pointer is a sub-buffer and must be aligned."""

    def __init__(self, queue: cl.CommandQueue, size: int, shift: int) -> None:
        super().__init__(size, shift)
        self._queue = queue
        _check_size(queue, shift + size)
        self._buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, shift + size)

    def pointer(self, view: View) -> cl.Buffer:
        return self._buffer.get_sub_region(self.shift + view.offset, reach(view))

    def write(self, data: Array) -> None:
        cl.enqueue_copy(self._queue, self._buffer, data, dst_offset=self.shift)

    def read_into(self, data: Array) -> None:
        cl.enqueue_copy(self._queue, data, self._buffer, src_offset=self.shift)

    def copy_to(self, other: Self) -> None:
        # Without the wait, an adapter's loop of launches could queue more copies than fit.
        cl.enqueue_copy(
            self._queue,
            other._buffer,
            self._buffer,
            src_offset=self.shift,
            dst_offset=other.shift,
            byte_count=self.size,
        ).wait()


class SimulatedBuffer(Buffer):
    """For Oclgrind, which checks the bounds of a buffer but not those of a sub-buffer."""

    def __init__(self, queue: cl.CommandQueue, size: int, shift: int) -> None:
        super().__init__(size, shift)
        self._queue = queue
        self._data = np.empty(size, np.uint8)

    def pointer(self, view: View) -> cl.Buffer:
        return _on_host(self._queue, self._data, view.offset, reach(view))

    def write(self, data: Array) -> None:
        self._queue.finish()
        self._data[:] = data

    def read_into(self, data: Array) -> None:
        self._queue.finish()
        data[:] = self._data


@contextmanager
def in_copies(
    copies: Copies[DeviceBuffer | SimulatedBuffer], views: Sequence[View]
) -> Iterator[dict[View, cl.Buffer]]:
    with copies.for_launch(views) as buffers:
        yield {view: buffer.pointer(view) for view, buffer in buffers.items()}


def _on_host(queue: cl.CommandQueue, memory: Array, offset: int, size: int) -> cl.Buffer:
    _check_size(queue, size)
    # An empty tensor may start on the guard page, which no slice of `memory` reaches.
    window = np.lib.stride_tricks.as_strided(memory, (offset + size,))[offset:]
    return cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=window)


def _check_size(queue: cl.CommandQueue, size: int) -> None:
    if size > (largest := queue.device.max_mem_alloc_size):
        raise MissingFeature(
            f"a tensor needs a buffer of {size} bytes; the device's largest has {largest}, "
            "so it takes a device with more memory"
        )
