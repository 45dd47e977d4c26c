"""Gives a kernel a pointer to any address in fenced memory. OpenCL itself passes only buffers."""

import ctypes
from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.errors import Unsupported

_MERGE = """
__kernel void merge(__global uchar *home, ulong home_start, __global const uchar *before,
                    __global const uchar *after, ulong after_start) {
    size_t i = get_global_id(0);
    if (after[after_start + i] != before[i]) home[home_start + i] = after[after_start + i];
}
"""


@attrs.define
class Binding:
    """The buffers of one launch, and the copies to make before and after each run of it."""

    buffers: dict[tuple[Allocation, int], cl.Buffer] = attrs.field(factory=dict)
    before: list[Callable[[], object]] = attrs.field(factory=list)
    after: list[Callable[[], object]] = attrs.field(factory=list)


def reach(tensor: DeviceTensor) -> int:
    """The bytes that a kernel may touch from a tensor's address on. No buffer may be empty."""
    allocation = tensor.allocation
    return max(1, allocation.address + allocation.end + allocation.overread - tensor.address)


class HostMemory:
    """For devices that work on the host's memory itself, where guard pages catch them."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._context = queue.context
        self._largest = queue.device.max_mem_alloc_size

    def pointer(self, tensor: DeviceTensor, binding: Binding) -> cl.Buffer:
        """Arguments at one address share one buffer."""
        key = tensor.allocation, tensor.address
        if key not in binding.buffers:
            binding.buffers[key] = self._buffer(tensor, binding)
        return binding.buffers[key]

    def download(self, allocation: Allocation) -> None:
        pass

    def upload(self, allocation: Allocation) -> None:
        pass

    def release(self) -> None:
        pass

    def _buffer(self, tensor: DeviceTensor, binding: Binding) -> cl.Buffer:
        size = self._within_limit(tensor.allocation, reach(tensor))
        view = _bytes_at(tensor.address, size, _WRITABLE)
        return cl.Buffer(self._context, cl.mem_flags.USE_HOST_PTR, hostbuf=view)

    def _within_limit(self, allocation: Allocation, size: int) -> int:
        if size > self._largest:
            raise Unsupported(
                f"{allocation.name} needs a buffer of {size} bytes; "
                f"the device's largest has {self._largest}"
            )
        return size


_WRITABLE = 0x200  # PyBUF_WRITE
_bytes_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


@attrs.frozen
class _Copy:
    """An allocation on the device, canaries included, from byte `start` of `buffer` on."""

    buffer: cl.Buffer
    start: int


class DeviceMemory(HostMemory):
    """For devices with memory of their own, where a pointer is a sub-buffer and must be aligned.

    Each allocation has one copy, its home, shifted so that the first pointer into it is aligned.
    A later pointer that is not gets a copy with another shift for the length of its launch.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue)
        self._alignment = queue.device.mem_base_addr_align // 8
        self._homes: dict[Allocation, _Copy] = {}
        self._spares: dict[tuple[Allocation, int | None], cl.Buffer] = {}

    def download(self, allocation: Allocation) -> None:
        if home := self._homes.get(allocation):
            cl.enqueue_copy(self._queue, allocation.memory, home.buffer, src_offset=home.start)

    def upload(self, allocation: Allocation) -> None:
        if home := self._homes.get(allocation):
            cl.enqueue_copy(self._queue, home.buffer, allocation.memory, dst_offset=home.start)

    def release(self) -> None:
        self._homes.clear()
        self._spares.clear()

    def _buffer(self, tensor: DeviceTensor, binding: Binding) -> cl.Buffer:
        allocation = tensor.allocation
        offset = tensor.address - allocation.address
        start = -offset % self._alignment
        if allocation not in self._homes:
            self._homes[allocation] = _Copy(self._room_for(allocation), start)
            self.upload(allocation)
        copy = self._homes[allocation]
        if copy.start != start:
            copy = _Copy(self._spare(allocation, slot=len(binding.buffers)), start)
            self._stage(allocation, copy, binding)
        return copy.buffer.get_sub_region(start + offset, reach(tensor))

    def _stage(self, allocation: Allocation, staged: _Copy, binding: Binding) -> None:
        """Only changed bytes go home, since the launch may also write through other pointers."""
        queue, home, size = self._queue, self._homes[allocation], allocation.memory.size
        before = self._spare(allocation, slot=None)

        def copy_in() -> None:
            for buffer, start in ((before, 0), (staged.buffer, staged.start)):
                cl.enqueue_copy(
                    queue,
                    buffer,
                    home.buffer,
                    byte_count=size,
                    src_offset=home.start,
                    dst_offset=start,
                )

        def merge_back() -> None:
            starts = np.uint64(home.start), np.uint64(staged.start)
            args = home.buffer, starts[0], before, staged.buffer, starts[1]
            self._merge(queue, (size,), None, *args)

        binding.before.append(copy_in)
        binding.after.append(merge_back)

    def _spare(self, allocation: Allocation, slot: int | None) -> cl.Buffer:
        """Launches run in order, so they can share the room for their staged copies."""
        if (allocation, slot) not in self._spares:
            self._spares[allocation, slot] = self._room_for(allocation)
        return self._spares[allocation, slot]

    def _room_for(self, allocation: Allocation) -> cl.Buffer:
        size = self._within_limit(allocation, allocation.memory.size + self._alignment)
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    @cached_property
    def _merge(self) -> cl.Kernel:
        return cl.Kernel(cl.Program(self._context, _MERGE).build(), "merge")
