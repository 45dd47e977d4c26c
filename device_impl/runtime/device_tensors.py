"""The tensors that an adapter gets."""

from typing import Any

import numpy as np
import numpy.typing as npt

from kernelproof import blocks
from kernelproof.device_impl.runtime.driver import Driver
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.dtypes import Array, DType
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


class BlockTensor(DeviceTensor):
    """A tensor of a block type. Its `shape` counts values, and all else speaks of its bytes."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def size(self) -> int:
        return self._spec.size

    @property
    def zero_point(self) -> int:
        return self.dtype.block_format.zero_point

    @property
    def bytes(self) -> DeviceTensor:
        """The same memory as a U8 tensor of the shape (..., bytes a row), with its own strides."""
        return DeviceTensor(self._driver, self.allocation, self.host, TensorSpec((), DType.U8))

    def codes(self) -> Array:
        """A copy of the codes, one for each value, in rows as the bytes are."""
        return blocks.split(self.read(), self.dtype)[0]

    def scales(self) -> Array:
        """A copy of the scales, one for each block, in rows as the bytes are."""
        return blocks.split(self.read(), self.dtype)[1]

    @property
    def strides(self) -> Shape:
        raise AdapterError(f"a tensor of {self.dtype} has no strides; use t.bytes.strides")

    @property
    def buffer(self) -> DeviceTensor:
        return self.bytes.buffer

    def __len__(self) -> int:
        return self.shape[0]

    def write(self, array: npt.ArrayLike) -> None:
        self.bytes.write(array)

    def _view(self, host: Array) -> DeviceTensor:
        raise AdapterError(f"to index, reshape or transpose a tensor of {self.dtype}, use t.bytes")
