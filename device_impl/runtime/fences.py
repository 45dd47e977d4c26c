"""Fenced memory: a tensor between canaries, with an unreadable page before or after it."""

import ctypes
import mmap
import os
from collections import defaultdict
from contextlib import suppress
from enum import Enum
from typing import Literal

import attrs
import numpy as np

from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.dtypes import Array
from kernelproof.strides import View
from kernelproof.tensors import TensorSpec

GUARD_BYTES = 1 << 20  # address space only, so an access that strays this far is still attributed
MOST_GUARDED = 256  # allocations of one run, on a GPU, where each takes 2 MiB at least
_CANARY_BYTES = 1024  # the least that lies on a side without a guard page
_LARGEST_POOLED = 1 << 20
_PROT_NONE = 0

libc.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class Role(Enum):
    """What an allocation is for, with its canary bytes in the first and the second run.

    An input's are NaN and then a huge number in every float type, so that using one shows in the
    result. They differ by role, so that copying one tensor's fence over another's shows too.
    """

    INPUT = (0xFF, 0x7B)
    OUTPUT = (0xA5, 0x5A)
    PREPARED = (0xFE, 0x7A)
    SCRATCH = (0xFD, 0x79)


@attrs.frozen(slots=False)  # quicker to pickle
class Placement:
    """Where a run's tensors lie in their pages."""

    at_end: bool = True
    """Against the page after them, or else the page before."""
    canary: int = 0
    alignment: int = 1
    overread: int = 0
    """Bytes after each tensor that the kernel may read."""
    guarded: int = MOST_GUARDED
    """On a GPU: how many allocations, from the first on, lie against a guard page."""


def protect(address: int, length: int, protection: int) -> None:
    if libc.mprotect(address, length, protection):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


_spare_regions: dict[int, list[Array]] = defaultdict(list)


def _guarded_region(length: int) -> Array:
    """At least this many bytes, in whole pages, between two unreadable guards."""
    if length <= _LARGEST_POOLED:
        length = max(mmap.PAGESIZE, 1 << (length - 1).bit_length())
        if _spare_regions[length]:
            return _spare_regions[length].pop()
    length = -(-length // mmap.PAGESIZE) * mmap.PAGESIZE
    mapping = mmap.mmap(-1, length + 2 * GUARD_BYTES, flags=mmap.MAP_PRIVATE)
    # With small pages, the first touch takes longer than most kernels. numpy's switch counts here.
    if length > _LARGEST_POOLED and os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0":
        with suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(mapping, np.uint8)
    protect(whole.ctypes.data, GUARD_BYTES, _PROT_NONE)
    protect(whole.ctypes.data + GUARD_BYTES + length, GUARD_BYTES, _PROT_NONE)
    return whole[GUARD_BYTES:-GUARD_BYTES]


class Allocation:
    """The memory of one tensor. Every byte of `memory` that is no element is a canary.

    `first` is the offset of the first element, `start` that of the lowest, and `end` lies just past
    the highest. The first is the lowest unless an axis is reversed.
    """

    def __init__(
        self, name: str, spec: TensorSpec, view: View, role: Role, at: Placement, guarded: bool
    ) -> None:
        self.name = name
        self.role = role
        self.placement = at
        self.guarded = guarded
        self.blank = False
        """Whether it holds nothing but poison, until the kernel writes to it."""
        self.overread = at.overread
        self.canary: int = role.value[at.canary]
        self.live = True
        self.reusable = True
        itemsize = spec.dtype.itemsize
        strides, first, extent = view.layout(spec.shape)
        first, extent = first * itemsize if spec.size else 0, extent * itemsize
        self.alignment = alignment = max(at.alignment, itemsize)
        margin = 0 if guarded else _CANARY_BYTES
        self.memory = _guarded_region(extent + at.overread + alignment + margin + _CANARY_BYTES)
        self.address: int = self.memory.ctypes.data
        if at.at_end:
            latest = self.memory.size - margin - at.overread - extent + first
            self.first = latest // alignment * alignment
        else:
            self.first = -(-(margin + first) // alignment) * alignment
        self.memory.fill(self.canary)
        byte_strides = [stride * itemsize for stride in strides]
        self.elements: Array = np.ndarray(
            spec.shape, spec.dtype.storage, self.memory, self.first, byte_strides
        )
        self.start = self.end = self.first
        if spec.size:
            spans = [(n - 1) * stride for n, stride in zip(spec.shape, byte_strides, strict=True)]
            self.start += sum(span for span in spans if span < 0)
            self.end += sum(span for span in spans if span > 0) + itemsize

    def breach(self, address: int, access: Literal["read", "write"] | None = None) -> Breach:
        """An access to this address, which lies outside the elements."""
        offset = address - self.address - self.start
        return Breach(self.name, self.role is Role.INPUT, offset, self.end - self.start, access)

    def breach_of_guard(self) -> Breach:
        """An access somewhere on the guard page that the tensor lies against."""
        nearest = self.memory.size if self.placement.at_end else -1
        return attrs.evolve(self.breach(self.address + nearest), exact=False)

    def broken_fence(self) -> Breach | None:
        """What was written outside the elements, if anything."""
        if self.elements.flags.c_contiguous:
            intact = bytes([self.canary])
            fences = self.memory[: self.start].tobytes() + self.memory[self.end :].tobytes()
            if fences == intact * len(fences):
                return None
        changed = self.memory != self.canary
        shape, strides = self.elements.shape, self.elements.strides
        itemsize = self.elements.itemsize
        np.ndarray((*shape, itemsize), bool, changed, self.first, (*strides, 1)).fill(False)
        count = np.count_nonzero(changed)
        if not count:
            return None
        first = self.breach(self.address + int(changed.argmax()), "write")
        return attrs.evolve(first, written_bytes=int(count))

    def release(self) -> None:
        self.live = False
        if self.reusable and self.memory.size <= _LARGEST_POOLED:
            _spare_regions[self.memory.size].append(self.memory)
