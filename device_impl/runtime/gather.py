"""What the built-in adapters of `Gather` work out in the same way."""

from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.tensors import Shape


def gathering_strides(axis: int, data: DeviceTensor, indices: DeviceTensor) -> tuple[Shape, Shape]:
    """The strides of both inputs along the output's axes. Each stands still along the other's."""
    axis %= len(data.shape)
    before, after = data.strides[:axis], data.strides[axis + 1 :]
    of_data = (*before, *[0] * len(indices.shape), *after)
    return of_data, (*[0] * len(before), *indices.strides, *[0] * len(after))
