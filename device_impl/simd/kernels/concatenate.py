from typing import Any

from kernelproof.constraints import ANY
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.simd.kernels import common as c
from kernelproof.ops.concatenate import Concatenate

_BLOCK_BYTES = 4096


@kernel(
    Concatenate,
    backend=c.LEVELS,
    dtypes=c.FLOATS + c.QUANTIZED + c.INTEGERS + ["F64", "U32", "U64", "S64"],
    when={"only": ANY},
    strided=True,
    empty=True,
    rounding="even",
)
def simd_concatenate(device: Device, op: Concatenate, *tensors: DeviceTensor) -> None:
    *sources, out = tensors
    axis = op.axis % len(out.shape)
    strides = out.strides
    pieces: list[Any] = []
    start = count = 0
    for index, source in enumerate(sources):
        if op.only in (None, index):
            part = out[(*[slice(None)] * axis, slice(start, None))]
            axes = device.struct(*c.axes_fields(source.shape, source.strides, strides))
            pieces += [*c.tensor_fields(source), *c.tensor_fields(part), axes, source.size]
            count += 1
        start += source.shape[axis]
    requantizes = any((t.scale, t.zero_point) != (out.scale, out.zero_point) for t in sources)
    size = out.dtype.itemsize
    blocks = -(-out.size * size // _BLOCK_BYTES)
    device.launch(
        "concatenate.c",
        "concatenate",
        args=[device.struct(*pieces), count, size, requantizes and c.type_number(out), blocks],
        variant="requantize" if requantizes else "copy",
        **c.work(blocks, out.size),
    )
