"""What an adapter works with: the device and its tensors."""

import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo, Driver
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation, Placement, Role
from kernelproof.device_impl.runtime.launch import Launch, SourceLike, program_of
from kernelproof.dtypes import Array, DType, as_dtype, bits_of
from kernelproof.strides import DENSE, View
from kernelproof.tensors import Shape, TensorSpec, as_stored


class DeviceTensor:
    """A tensor in fenced memory. As an argument of `launch` it points to its first element."""

    __slots__ = ("_driver", "_spec", "address", "allocation", "host")

    def __init__(self, driver: Driver, allocation: Allocation, host: Array, like: TensorSpec):
        self._driver = driver
        self._spec = like
        self.allocation = allocation
        self.host = host
        whole = host is allocation.elements
        self.address: int = allocation.address + allocation.first if whole else host.ctypes.data

    @property
    def shape(self) -> Shape:
        return self.host.shape

    @property
    def size(self) -> int:
        return self.host.size

    @property
    def strides(self) -> Shape:
        """In elements: 0 along an expanded axis, and negative along a reversed one."""
        return tuple(stride // self.host.itemsize for stride in self.host.strides)

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def scale(self) -> Any:
        """1 if the type is not quantized; a tuple if it is quantized per channel."""
        return self._spec.scale

    @property
    def zero_point(self) -> Any:
        """0 if the type is not quantized; a tuple if it is quantized per channel."""
        return self._spec.zero_point

    @property
    def channel_axis(self) -> int | None:
        return self._spec.channel_axis

    @property
    def buffer(self) -> "DeviceTensor":
        """The start of the memory that holds the tensor, for kernels that take an `offset`."""
        return self._view(self.allocation.memory.view(self.host.dtype))

    @property
    def offset(self) -> int:
        """Elements from the start of `buffer` to the first element."""
        return (self.address - self.allocation.address) // self.host.itemsize

    @property
    def array(self) -> Any:
        """On the backends numpy and torch: a writable view of the fenced memory."""
        return self._driver.array(self.allocation, self.host, self.offset)

    @array.setter
    def array(self, values: Any) -> None:
        self.array[...] = values

    def __len__(self) -> int:
        return len(self.host)

    def __getitem__(self, index: Any) -> "DeviceTensor":
        """A view, by integers and slices."""
        parts = index if isinstance(index, tuple) else (index,)
        if not all(p is None or p is ... or isinstance(p, int | np.integer | slice) for p in parts):
            raise AdapterError("a tensor is indexed by integers and slices")
        return self._view(self.host[parts if ... in parts else (*parts, ...)])

    def reshape(self, *shape: int) -> "DeviceTensor":
        """A view with another shape, where the strides allow one."""
        view = self.host.reshape(*shape)
        if view.size and not np.may_share_memory(view, self.host):
            raise AdapterError(f"strides {self.strides} allow no view of shape {view.shape}")
        return self._view(view)

    def transpose(self, *axes: int) -> "DeviceTensor":
        """A view with the axes in another order."""
        return self._view(self.host.transpose(*axes))

    def quantized_as(self, other: "DeviceTensor") -> "DeviceTensor":
        """The same elements, under the type and quantization of another tensor."""
        return DeviceTensor(self._driver, self.allocation, self.host, other._spec)

    def read(self) -> Array:
        """A copy of the stored values, once earlier launches have finished."""
        self._synchronize()
        return self.host.copy()

    def write(self, array: npt.ArrayLike) -> None:
        """Store values that have the tensor's shape, or are flat."""
        values = as_stored(array, self.dtype)
        if values.size != self.size or (values.ndim > 1 and values.shape != self.shape):
            raise AdapterError(
                f"cannot write shape {values.shape} to {self.allocation.name} of shape {self.shape}"
            )
        self._synchronize()
        self.host[...] = values.reshape(self.shape)
        self.allocation.blank = False
        self._driver.upload(self.allocation)

    def _synchronize(self) -> None:
        self._driver.finish()
        self._driver.download(self.allocation)

    def _view(self, host: Array) -> "DeviceTensor":
        return DeviceTensor(self._driver, self.allocation, host, self._spec)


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
        tensor = self.allocate(self._numbered("device.tensor"), spec, DENSE, Role.PREPARED)
        tensor.host[...] = values
        return tensor

    def scratch(self, shape: int | Sequence[int], dtype: str) -> DeviceTensor:
        """A fenced workspace that starts out poisoned."""
        spec = TensorSpec(_extents(shape) or (), as_dtype(dtype))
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
        at, info = self._placement, self.info
        if alignment > at.alignment:
            at = attrs.evolve(at, alignment=alignment)
        guarded = info.host_memory or (info.guard_pages and len(self.allocations) < at.guarded)
        allocation = Allocation(name, spec, view, role, at, guarded)
        allocation.blank = blank
        self.allocations.append(allocation)
        return DeviceTensor(self._driver, allocation, allocation.elements, spec)

    def _numbered(self, kind: str) -> str:
        return f"{kind} {sum(a.name.startswith(kind) for a in self.allocations)}"


def _extents(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    return tuple(map(operator.index, value if isinstance(value, tuple | list) else (value,)))
