import math
from collections.abc import Sequence
from typing import Any

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor, Struct
from kernelproof.ops.concatenate import Concatenate


@kernel(
    Concatenate,
    backend=c.LEVELS,
    dtypes=c.FLOATS + c.QUANTIZED + c.INTEGERS + ["F64", "U64", "S64"],
    when={"only": ANY},
    strided="any",
    empty=True,
    rounding="even",
)
@packing_views
def simd_concatenate(device: Device, op: Concatenate, *tensors: DeviceTensor) -> None:
    *sources, out = tensors
    axis = op.axis % len(out.shape)
    if op.only is None and out.size and all(t.host.flags.c_contiguous for t in tensors):
        _concatenate_dense(device, [t for t in sources if t.size], out, axis)
        return
    start = 0
    for index, source in enumerate(sources):
        if op.only in (None, index):
            copy(device, source, out[(*[slice(None)] * axis, slice(start, None))])
        start += source.shape[axis]


def copy(device: Device, source: DeviceTensor, to: DeviceTensor) -> None:
    """Fill the corner of `to` from a source, which is requantized only for a quantized type."""
    alike = source if to.dtype.is_quantized else to
    tensors = (
        device.struct(*c.tensor_fields(to)),
        device.struct(source, alike.scale, alike.zero_point),
    )
    axes = device.struct(*c.axes_fields(source.shape, to.strides, source.strides))
    device.launch(
        "concatenate.c",
        "concatenate_strided",
        args=[_format(device, to), *tensors, axes],
        variant=f"strided_{_action([alike], to)}",
        **c.work(device, source.size, source.size),
    )


def _concatenate_dense(
    device: Device, sources: Sequence[DeviceTensor], out: DeviceTensor, axis: int
) -> None:
    def matrix(tensor: DeviceTensor) -> tuple[Any, ...]:
        return *c.tensor_fields(tensor), math.prod(tensor.shape[axis:])

    matrices = device.struct(*(field for source in sources for field in matrix(source)))
    stream = c.is_worth_streaming(out)
    device.launch(
        "concatenate.c",
        "concatenate_dense",
        args=[_format(device, out), device.struct(*matrix(out)), matrices, stream],
        variant=f"dense_{_action(sources, out)}" + c.STREAMED * stream,
        **c.work(device, out.size, out.size),
    )


def _format(device: Device, out: DeviceTensor) -> Struct:
    return device.struct(out.dtype.is_quantized and c.type_number(out), out.dtype.itemsize)


def _action(sources: Sequence[DeviceTensor], out: DeviceTensor) -> str:
    same = all((t.scale, t.zero_point) == (out.scale, out.zero_point) for t in sources)
    return "copy" if same else "requantize"
