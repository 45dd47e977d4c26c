from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    Axis,
    merged,
    row_and_outer,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.concatenate import Concatenate


@kernel(
    Concatenate,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16", *host.QUANTIZED_8, *host.QUANTIZED_16, *host.INTEGERS],
    when={"only": ANY},
    strided="any",
    empty=True,
    rounding="even",
)
@packing_views
def opencl_concatenate(device: Device, op: Concatenate, *tensors: DeviceTensor) -> None:
    *inputs, dst = tensors
    launcher = host.Launcher(device, dst, *inputs)
    axis = op.axis % len(dst.shape)
    starts = accumulate((src.shape[axis] * dst.strides[axis] for src in inputs), initial=0)
    pending = [
        (start, src)
        for index, (start, src) in enumerate(zip(starts, inputs, strict=False))
        if src.size and op.only in (None, index)
    ]
    at_once = 2 if axis == len(dst.shape) - 1 else 1
    for first in range(0, len(pending), at_once):
        sources = [src for _, src in pending[first : first + at_once]]
        _write(launcher, sources, dst, offset=pending[first][0])


def _write(
    launcher: host.Launcher, sources: Sequence[DeviceTensor], dst: DeviceTensor, offset: int
) -> None:
    """One input, or two that are neighbours along the last axis."""
    first, second = sources[0], sources[-1]
    strides = first.strides, second.strides, dst.strides
    if len(sources) == 2:
        outer = merged(first.shape[:-1], *(steps[:-1] for steps in strides))
        first_width, width = first.shape[-1], first.shape[-1] + second.shape[-1]
    else:
        row, outer = row_and_outer(first.shape, *strides)
        first_width = width = row.extent

    lanes = host.lanes_for(launcher.device, dst.dtype)
    src_strides = [stride for axis in outer for stride in axis.strides[:2]]
    dst_strides = [axis.strides[2] for axis in outer]
    walk = Walk(launcher, lanes, Axis(width, (0, 0, 1)), outer, host.batch_for(dst.dtype))
    defines = {
        **walk.defines,
        "ALIGNED_LOADS": launcher.aligned(lanes, first_width, width, *src_strides),
        "ALIGNED_STORES": launcher.aligned(lanes, offset, width, *dst_strides),
    }
    args: list[Any] = [first, second, dst, offset, first_width]
    if all(host.quantization(src) == host.quantization(dst) for src in sources):
        variant, defines = "copy", defines | host.bits_defines(dst.dtype)
    else:
        variant = "requantize"
        defines |= {**host.type_defines(dst.dtype), "REQUANTIZE": True}
        args += [host.packed(*host.quantization(tensor)) for tensor in (first, second, dst)]
    args.append(walk.struct)
    launcher.launch("concatenate.cl", "concatenate", args, walk.items, defines, variant)
