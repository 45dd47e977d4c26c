"""The device that an adapter works with."""

import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from kernelproof.device_impl.runtime.device_tensors import BlockTensor
from kernelproof.device_impl.runtime.device_tensors import DeviceTensor as DeviceTensor
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation, Placement, Role
from kernelproof.device_impl.runtime.launch import Launch, SourceLike, program_of
from kernelproof.device_impl.runtime.memory import require_workspace
from kernelproof.dtypes import BLOCK, DType, as_dtype, bits_of
from kernelproof.strides import DENSE, View
from kernelproof.tensors import Tensor, TensorSpec, as_stored


@attrs.frozen
class Struct:
    fields: tuple[Any, ...]


@attrs.frozen
class LocalMemory:
    nbytes: int


class Device:
    """An adapter's first argument. It lasts for one run of one case."""

    def __init__(
        self, driver: Driver, folder: Path, placement: Placement, before_launch: Callable[[], None]
    ) -> None:
        self._driver = driver
        self._folder = folder
        self._placement = placement
        self._before_launch = before_launch
        self.allocations: list[Allocation] = []
        self.launches: list[BoundLaunch] = []
        self.variants: list[str] = []

    @property
    def info(self) -> DeviceInfo:
        """The device's `name`, `version`, `is_gpu` and `emulated`."""
        return self._driver.info

    def launch(
        self,
        source: SourceLike | Sequence[SourceLike],
        entry: str = "main",
        *,
        args: Sequence[Any] = (),
        grid: int | Sequence[int] | None = None,
        local: int | Sequence[int] | None = None,
        shared: int = 0,
        defines: Mapping[str, Any] | None = None,
        includes: Sequence[str | os.PathLike[str]] = (),
        options: str | Sequence[str] = (),
        returns: Any = None,
        variant: str | None = None,
    ) -> Any:
        """Build `source` if that is still to do, and run its function `entry`.

        Paths start from the declaring file. `grid` counts work items and is rounded up to `local`;
        C needs neither. `shared` is CUDA's dynamic shared memory, in bytes. Returns what a C
        function returns; `returns` gives that value's type for a prebuilt library.
        Results name the `variant`, which defaults to `entry`.
        """
        for argument in args:
            if isinstance(argument, DeviceTensor) and not argument.allocation.live:
                raise AdapterError(f"{argument.allocation.name} was kept from an earlier case")
        program = program_of(self._folder, source, defines, includes, options)
        if (variant or entry) not in self.variants:
            self.variants.append(variant or entry)
        sizes = _extents(grid), _extents(local)
        launch = Launch(program, entry, tuple(args), *sizes, returns, operator.index(shared))
        self.launches.append(self._driver.bind(launch))
        self._before_launch()
        return self.launches[-1]()

    def tensor(self, array: npt.ArrayLike, dtype: str | None = None) -> DeviceTensor:
        """A fenced copy of an array, such as packed weights or another layout."""
        values = np.asarray(array) if dtype is None else as_stored(array, as_dtype(dtype))
        spec = TensorSpec(values.shape, as_dtype(dtype or values.dtype))
        if spec.dtype.is_block:
            spec = Tensor.from_blocks(values, spec.dtype).spec
        tensor = self.allocate(self._numbered("device.tensor"), spec, DENSE, Role.PREPARED)
        tensor.host[...] = values
        return tensor

    def scratch(self, shape: int | Sequence[int], dtype: str) -> DeviceTensor:
        """A fenced workspace that starts out poisoned."""
        spec = TensorSpec(_extents(shape) or (), as_dtype(dtype))
        if spec.dtype.is_block and (not spec.shape or spec.shape[-1] % BLOCK):
            raise AdapterError(f"the rows of a {spec.dtype} scratch hold whole blocks of {BLOCK}")
        name = self._numbered("device.scratch")
        tensor = self.allocate(name, spec, DENSE, Role.SCRATCH, blank=True)
        poison = Role.INPUT.value[self._placement.canary]
        bits_of(tensor.host).fill(int.from_bytes([poison] * spec.dtype.itemsize))
        return tensor

    def struct(self, *fields: Any) -> Struct:
        """A pointer to fields laid out as C would: tensors, structs, None and numbers.

        An int is an int32 and a float a float32; a numpy scalar gives any other type.
        """
        return Struct(fields)

    def local(self, shape: int | Sequence[int], dtype: str) -> LocalMemory:
        """The argument for an OpenCL `__local` pointer."""
        return LocalMemory(math.prod(_extents(shape) or ()) * as_dtype(dtype).itemsize)

    def allocate(
        self,
        name: str,
        spec: TensorSpec,
        view: View,
        role: Role,
        alignment: int = 1,
        blank: bool = False,
    ) -> DeviceTensor:
        """It gets `alignment` at least. A `blank` tensor is to hold nothing but poison."""
        at, info, stored = self._placement, self.info, spec
        if spec.dtype.is_block:  # its bytes are aligned for its scales
            alignment = max(alignment, np.dtype(spec.dtype.block_format.scale).itemsize)
            stored, view = TensorSpec(spec.stored_shape, DType.U8), view.as_stored(spec.dtype)
        if alignment > at.alignment:
            at = attrs.evolve(at, alignment=alignment)
        if role in (Role.SCRATCH, Role.PREPARED):
            require_workspace(spec.nbytes, self.allocations)
        guarded = info.host_memory or (info.guard_pages and len(self.allocations) < at.guarded)
        allocation = Allocation(name, stored, view, role, at, guarded)
        allocation.blank = blank
        self.allocations.append(allocation)
        kind = BlockTensor if spec.dtype.is_block else DeviceTensor
        return kind(self._driver, allocation, allocation.elements, spec)

    def _numbered(self, kind: str) -> str:
        return f"{kind} {sum(a.name.startswith(kind) for a in self.allocations)}"


def _extents(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    return tuple(map(operator.index, value if isinstance(value, tuple | list) else (value,)))
