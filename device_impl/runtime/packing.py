"""Lets a built-in kernel that works on rows take any view, through copies on its device."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.fences import Role

Adapter: TypeAlias = Callable[..., None]
Copy: TypeAlias = Callable[[Device, DeviceTensor, DeviceTensor], None]
"""Launches a copy from one tensor to another of its shape, whatever their strides."""


def packing_with(copy: Copy) -> Callable[[Adapter], Adapter]:
    """A decorator, under which an adapter sees only dense and padded tensors."""

    def decorate(adapter: Adapter) -> Adapter:
        @wraps(adapter)
        def packing(device: Device, op: Any, *tensors: DeviceTensor) -> None:
            # In place, an input and the output share their elements, and so their copy.
            views = {id(t.host): t for t in tensors if not _lies_in_rows(t)}
            packed = {key: device.scratch(t.shape, t.dtype) for key, t in views.items()}
            filled = [(view, packed[key]) for key, view in views.items() if view.size]
            for view, dense in filled:  # outputs too, since an op may leave a part untouched
                copy(device, view, dense)
            adapter(device, op, *(packed.get(id(t.host), t).quantized_as(t) for t in tensors))
            for view, dense in filled:
                if view.allocation.role is not Role.INPUT:
                    copy(device, dense, view)

        return packing

    return decorate


def _lies_in_rows(tensor: DeviceTensor) -> bool:
    """Whether it is dense, apart from gaps after its rows and after its planes."""
    least = 1
    for depth, (extent, stride) in enumerate(
        zip(tensor.shape[::-1], tensor.strides[::-1], strict=True)
    ):
        if stride < least or (stride > least and depth not in (1, 2)):
            return False
        least = extent * stride
    return True


def from_lowest(tensor: DeviceTensor) -> tuple[DeviceTensor, int]:
    """A pointer that needs no negative index, and the first element's offset from it."""
    lowest = tensor[tuple(slice(None, None, -1 if step < 0 else 1) for step in tensor.strides)]
    return lowest, tensor.offset - lowest.offset
