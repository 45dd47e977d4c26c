from collections.abc import Sequence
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
    before = [slice(None)] * (op.axis % len(out.shape))
    pairs, start = [], 0
    for index, source in enumerate(sources):
        if op.only in (None, index):
            pairs.append((source, out[(*before, slice(start, None))]))
        start += source.shape[op.axis]
    differs = any((t.scale, t.zero_point) != (out.scale, out.zero_point) for t, _ in pairs)
    concatenate(device, pairs, requantize=differs)


def concatenate(
    device: Device, pairs: Sequence[tuple[DeviceTensor, DeviceTensor]], requantize: bool
) -> None:
    """Each pair is a source and a view that starts where the source is to go."""
    fields: list[Any] = []
    for source, part in pairs:
        for tensor in (source, part):
            fields += c.tensor_fields(tensor) if requantize else (tensor, 1, 0)
        axes = c.axes_fields(source.shape, source.strides, part.strides)
        fields += [device.struct(*axes), source.size]
    elements = sum(source.size for source, _ in pairs)
    size, type_number = part.dtype.itemsize, c.type_number(part) if requantize else 0
    blocks = -(-elements * size // _BLOCK_BYTES)
    device.launch(
        "concatenate.c",
        "concatenate",
        args=[device.struct(*fields), len(pairs), size, type_number, blocks],
        variant="requantize" if requantize else "copy",
        **c.work(blocks, elements),
    )
