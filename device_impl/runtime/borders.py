"""Lays a declared border around an input. To fences and drivers it is part of the tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelproof.device_impl.layout import Border
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.device_impl.runtime.fences import Role
from kernelproof.dtypes import bits_of
from kernelproof.strides import View
from kernelproof.tensors import TensorSpec


class _Bordered:
    def __init__(self, name: str, whole: DeviceTensor, spec: TensorSpec, border: Border) -> None:
        self._name, self._whole, self._border = name, whole, border
        pairs = zip(border.widths, spec.shape, strict=True)
        self._inside: Any = (*(slice(before, before + n) for (before, _), n in pairs), ...)
        self.tensor = DeviceTensor(whole._driver, whole.allocation, whole.host[self._inside], spec)

    def fill(self) -> None:
        """A border that may hold anything keeps the canaries, so that using it shows."""
        holds, widths, values = self._border.holds, self._border.widths, self.tensor.host
        if holds == "edge" and values.size:
            self._whole.host[...] = np.pad(values, widths, "edge")
        elif not isinstance(holds, str):
            self._whole.host[...] = np.pad(values, widths, constant_values=holds)
        self._before = bits_of(self._whole.host).copy()

    def breach(self) -> Breach | None:
        host = self._whole.host
        changed = bits_of(host) != self._before
        changed[self._inside] = False
        if not changed.any():
            return None
        start, end = np.lib.array_utils.byte_bounds(self.tensor.host)
        address = self._whole.address + int(np.dot(np.argwhere(changed)[0], host.strides))
        written = int(changed.sum()) * host.itemsize
        return Breach(self._name, True, address - start, end - start, "write", written)


class Borders:
    """Those of one run."""

    def __init__(self, borders: Sequence[Border | None]) -> None:
        self._borders = dict(enumerate(borders))
        self._laid: list[_Bordered] = []

    def allocate(
        self, device: Device, index: int, name: str, spec: TensorSpec, view: View, role: Role
    ) -> DeviceTensor:
        border = self._borders.get(index)
        if not (border and any(map(any, border.widths))):
            return device.allocate(name, spec, view, role)
        shape = tuple(n + sum(sides) for n, sides in zip(spec.shape, border.widths, strict=True))
        whole = device.allocate(f"{name} with its border", spec.resized(shape), view, role)
        self._laid.append(_Bordered(name, whole, spec, border))
        return self._laid[-1].tensor

    def fill(self) -> None:
        """Call this once the tensors hold their values."""
        for bordered in self._laid:
            bordered.fill()

    def breach(self) -> Breach | None:
        """A write to a border, which a kernel may only read."""
        return next(filter(None, (bordered.breach() for bordered in self._laid)), None)
