"""Copies of fenced memory, for devices that do not work on the host's.

An allocation is copied whole, canaries included, when a launch first uses it. APIs bind a buffer
only at aligned offsets, so the copy is shifted within its buffer until the tensor's start is one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array


class Buffer(ABC):
    """`size` bytes on a device, which start `shift` bytes into one of its buffers."""

    def __init__(self, size: int, shift: int) -> None:
        self.size = size
        self.shift = shift

    @abstractmethod
    def write(self, data: Array) -> None: ...

    @abstractmethod
    def read_into(self, data: Array) -> None:
        """Waits for earlier launches."""

    def read(self) -> Array:
        data = np.empty(self.size, np.uint8)
        self.read_into(data)
        return data

    def copy_to(self, other: Self) -> None:
        other.write(self.read())


B = TypeVar("B", bound=Buffer)


class View(NamedTuple):
    """A place in an allocation to which a launch's argument points."""

    allocation: Allocation
    offset: int

    @classmethod
    def of(cls, tensor: DeviceTensor) -> "View":
        return cls(tensor.allocation, tensor.address - tensor.allocation.address)


class Copies(Generic[B]):
    """The copies of one run. `may_overlap` says whether the API lets a launch's views overlap."""

    def __init__(
        self, new_buffer: Callable[[int, int], B], alignment: int = 1, may_overlap: bool = True
    ) -> None:
        self._new_buffer = new_buffer
        self._alignment = alignment
        self._may_overlap = may_overlap
        self.buffers: dict[Allocation, B] = {}

    def buffer(self, view: View) -> B:
        """The allocation's copy, moved if need be so that the view is aligned."""
        allocation = view.allocation
        if allocation not in self.buffers or self.buffers[allocation].shift != self._shift(view):
            self.buffers[allocation] = self._new_copy(view)
        return self.buffers[allocation]

    @contextmanager
    def for_launch(self, views: Sequence[View]) -> Iterator[dict[View, B]]:
        """A buffer in which each view is aligned.

        A second view of an allocation may need a temporary copy. The bytes that the launch
        changes there are merged into the lasting one afterwards.
        """
        buffers: dict[View, B] = {}
        before: dict[Allocation, Array] = {}
        for view in dict.fromkeys(views):
            if not any(other.allocation is view.allocation for other in buffers):
                buffers[view] = self.buffer(view)
                continue
            lasting = self.buffers[view.allocation]
            if self._may_overlap and lasting.shift == self._shift(view):
                buffers[view] = lasting
                continue
            if view.allocation not in before:
                before[view.allocation] = lasting.read()
            buffers[view] = self._new_copy(view)
        yield buffers
        for allocation, original in before.items():
            merged = original.copy()
            for buffer in {b: None for view, b in buffers.items() if view.allocation is allocation}:
                data = buffer.read()
                np.copyto(merged, data, where=data != original)
            self.buffers[allocation].write(merged)

    def _shift(self, view: View) -> int:
        return -view.offset % self._alignment

    def _new_copy(self, view: View) -> B:
        buffer = self._new_buffer(view.allocation.memory.size, self._shift(view))
        if lasting := self.buffers.get(view.allocation):
            lasting.copy_to(buffer)
        else:
            buffer.write(view.allocation.memory)
        return buffer


class CopyingDriver(Driver, Generic[B]):
    """A driver whose launches may work on copies."""

    copies: Copies[B]

    def download(self, allocation: Allocation) -> None:
        if buffer := self.copies.buffers.get(allocation):
            buffer.read_into(allocation.memory)

    def upload(self, allocation: Allocation) -> None:
        if buffer := self.copies.buffers.get(allocation):
            buffer.write(allocation.memory)

    def release(self) -> None:
        self.copies.buffers.clear()
