"""Launches quantize.cl, whose kernels convert between F32 and one stored type."""

import numpy as np

from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    channel_strides,
    row_and_outer,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.quantize import Quantize

DTYPES = (*host.FLOATS, DType.BF16, *(t for t in DType if t.is_quantized and not t.is_extra))
_WORKSPACE_ELEMENTS = 1 << 24  # a huge tensor in F32 can exceed a device's largest buffer


@kernel(Quantize, backend="opencl", dtypes=DTYPES, strided="any", empty=True, rounding="even")
@packing_views
def opencl_quantize(device: Device, op: Quantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)


@kernel(Dequantize, backend="opencl", dtypes=DTYPES, strided="any", empty=True)
@packing_views
def opencl_dequantize(device: Device, op: Dequantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)


def convert(device: Device, src: DeviceTensor, dst: DeviceTensor) -> None:
    """Between two other types, values pass through F32, which saves a build for each pair."""
    if not dst.size:
        return
    if src.dtype == DType.F32:
        _launch(device, "quantize", src, dst, stored=dst)
    elif dst.dtype == DType.F32:
        _launch(device, "dequantize", src, dst, stored=src)
    elif dst.size <= _WORKSPACE_ELEMENTS or 0 in (src.channel_axis, dst.channel_axis):
        _through(device, src, device.scratch(dst.shape, DType.F32), dst)
    else:
        rows = max(1, _WORKSPACE_ELEMENTS * len(dst) // dst.size)
        floats = device.scratch((rows, *dst.shape[1:]), DType.F32)
        for top in range(0, len(dst), rows):
            slab = slice(top, top + rows)
            _through(device, src[slab], floats[: len(dst) - top], dst[slab])


def _through(device: Device, src: DeviceTensor, floats: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, floats)
    convert(device, floats, dst)


def _launch(
    device: Device, entry: str, src: DeviceTensor, dst: DeviceTensor, stored: DeviceTensor
) -> None:
    scales, zero_points = np.atleast_1d(stored.scale, stored.zero_point)
    table = device.tensor(np.array([scales, 1 / scales, zero_points], np.float32))
    launcher = host.Launcher(device, src, dst)
    lanes = host.lanes_for(device, DType.F32)
    table_strides = channel_strides(len(dst.shape), stored.channel_axis)
    walk = Walk(launcher, lanes, *row_and_outer(dst.shape, src.strides, table_strides, dst.strides))
    args = [src, table, dst, len(scales), walk.struct]
    defines = {**host.type_defines(stored.dtype), **walk.defines}
    variant = "per_tensor" if stored.channel_axis is None else "per_channel"
    variant = "convert" if stored.dtype.is_float else variant
    launcher.launch("quantize.cl", entry, args, walk.items, defines, variant)
