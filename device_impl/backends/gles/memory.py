"""Keeps the device's copies of a run's allocations, and binds parts of them as storage blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.backends.gles.buffers import Buffer
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array


class Range(NamedTuple):
    """The part of an allocation that a storage block sees."""

    binding: int
    allocation: Allocation
    offset: int
    size: int
    writable: bool


class Memory:
    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._copies: dict[Allocation, Buffer] = {}
        self._written: set[Allocation] = set()
        self._constants: list[Buffer] = []

    def constant(self, data: Array) -> Buffer:
        """A buffer that lasts until the run ends."""
        self._constants.append(Buffer.holding(data))
        return self._constants[-1]

    def download(self, allocation: Allocation) -> None:
        if allocation in self._written:
            self._copies[allocation].read(allocation.memory)
            self._written.remove(allocation)

    def upload(self, allocation: Allocation) -> None:
        if allocation in self._copies:
            self._copies[allocation].write(allocation.memory)

    def release(self) -> None:
        for buffer in (*self._copies.values(), *self._constants):
            buffer.delete()
        self._copies.clear()
        self._written.clear()
        self._constants.clear()

    @contextmanager
    def bound(self, ranges: Sequence[Range]) -> Iterator[None]:
        """Bind the ranges for one dispatch."""
        twins = self._bind(sorted(ranges, key=lambda part: not part.writable))
        changing = {part.allocation for part in twins if part.writable}
        originals = {allocation: self._copies[allocation].read() for allocation in changing}
        yield
        self._written.update(part.allocation for part in ranges if part.writable)
        for allocation, original in originals.items():
            own = [twin for part, twin in twins.items() if part.allocation is allocation]
            self._copies[allocation].merge(own, original)
        for twin in twins.values():
            twin.delete()

    def _bind(self, ranges: Sequence[Range]) -> dict[Range, Buffer]:
        """Shift each allocation's buffer so that its first range is aligned.

        Another range that this leaves misaligned gets a twin of the buffer for one dispatch.
        """
        twins = {}
        settled = set()
        for part in ranges:
            allocation = part.allocation
            shift = -part.offset % self._alignment
            if allocation not in self._copies:
                self._copies[allocation] = Buffer.holding(allocation.memory, shift)
            buffer = self._copies[allocation]
            if buffer.shift != shift:
                buffer = buffer.copy(shift)
                if allocation in settled:
                    twins[part] = buffer
                else:
                    self._copies[allocation].delete()
                    self._copies[allocation] = buffer
            settled.add(allocation)
            buffer.bind(gl.GL_SHADER_STORAGE_BUFFER, part.binding, part.offset, part.size)
        return twins
