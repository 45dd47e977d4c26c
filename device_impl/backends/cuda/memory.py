"""Copies of fenced memory on the GPU: against a guard page, with room around, or of exact size."""

import weakref
from collections import defaultdict
from functools import cache
from typing import Any

from kernelproof.device_impl.backends.cuda.api import call, cu
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array

_GUARD_BYTES = 1 << 26  # address space only, so that a long stride does not reach another tensor
_LARGEST_POOLED = 1 << 24


class Copy:
    """The bytes `window` of an allocation, at `address` on the GPU.

    The memory lasts as long as this object, which a torch tensor on it keeps alive.
    """

    def __init__(self, allocation: Allocation, window: slice) -> None:
        self.allocation = allocation
        self.window = window
        self.size: int = window.stop - window.start
        self.address: int

    def pointer(self, offset: int) -> int:
        """To the byte that lies at `offset` in the allocation."""
        return int(self.address + offset - self.window.start)

    def upload(self) -> None:
        call(cu.cuMemcpyHtoD, self.address, self._host(self.window.start), self.size)

    def download(self) -> None:
        call(cu.cuMemcpyDtoH, self._host(self.window.start), self.address, self.size)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "shape": (self.size,),
            "typestr": "|u1",
            "data": (self.address, False),
            "version": 2,
        }

    def _host(self, offset: int) -> int:
        return self.allocation.address + offset


class GuardedCopy(Copy):
    """It lies against an unmapped page on the same side as on the host."""

    def __init__(self, allocation: Allocation) -> None:
        super().__init__(allocation, slice(0, allocation.memory.size))
        length = -(-self.size // _granule()) * _granule()
        start = _spare_regions[length].pop() if _spare_regions[length] else _map(length)
        weakref.finalize(self, _give_back, start, length).atexit = False
        self.address = start + (length - self.size if allocation.placement.at_end else 0)


class LooseCopy(Copy):
    """A kernel may stray `room` bytes from it without a fault."""

    def __init__(self, allocation: Allocation, room: int) -> None:
        super().__init__(allocation, slice(0, allocation.memory.size))
        self.address = allocated(self, self.size + 2 * room) + room


class ExactCopy(Copy):
    """For compute-sanitizer, which knows the bounds of an allocation to the byte."""

    def __init__(self, allocation: Allocation) -> None:
        start = allocation.start - allocation.start % allocation.alignment
        super().__init__(allocation, slice(start, allocation.end + allocation.overread))
        self.address = allocated(self, max(self.size, 1))

    def upload(self) -> None:
        """Poison stays on the host, so that a read of what was never written is reported."""
        if not self._is_blank():
            super().upload()

    def download(self) -> None:
        start, end = self.allocation.start, self.allocation.end
        call(cu.cuMemcpyDtoH, self._host(start), self.pointer(start), end - start)

    def _is_blank(self) -> bool:
        """Canaries between the elements must be uploaded, and the poison goes with them."""
        allocation = self.allocation
        return allocation.blank and allocation.elements.nbytes == allocation.end - allocation.start


class Bytes:
    """A copy of some bytes on the GPU, such as those of a struct."""

    def __init__(self, data: Array) -> None:
        self.address = allocated(self, max(data.nbytes, 1))
        call(cu.cuMemcpyHtoD, self.address, data.ctypes.data, data.nbytes)


def allocated(owner: object, size: int) -> int:
    """The address of new memory, which is freed with its owner."""
    address = int(call(cu.cuMemAlloc, size))
    weakref.finalize(owner, cu.cuMemFree, address).atexit = False
    return address


_spare_regions: dict[int, list[int]] = defaultdict(list)


@cache
def _properties() -> Any:
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = int(call(cu.cuCtxGetDevice))
    return properties


@cache
def _granule() -> int:
    least = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    return int(call(cu.cuMemGetAllocationGranularity, _properties(), least))


def _map(length: int) -> int:
    """The start of new memory between two ranges of addresses at which nothing is mapped."""
    memory = call(cu.cuMemCreate, length, _properties(), 0)
    start = int(call(cu.cuMemAddressReserve, length + 2 * _GUARD_BYTES, 0, 0, 0)) + _GUARD_BYTES
    call(cu.cuMemMap, start, length, 0, memory, 0)
    call(cu.cuMemRelease, memory)  # the mapping keeps it
    access = cu.CUmemAccessDesc()
    access.location = _properties().location
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    call(cu.cuMemSetAccess, start, length, [access], 1)
    return start


def _give_back(start: int, length: int) -> None:
    if length <= _LARGEST_POOLED:
        _spare_regions[length].append(start)
        return
    cu.cuCtxSynchronize()
    cu.cuMemUnmap(start, length)
    cu.cuMemAddressFree(start - _GUARD_BYTES, length + 2 * _GUARD_BYTES)
