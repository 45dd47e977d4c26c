"""Launches quantize.cl, whose kernels convert between F32 and one stored type."""

import math
from typing import Any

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

_DECLARED: dict[str, Any] = {
    "backend": "opencl",
    "dtypes": (*host.FLOATS, DType.BF16, *(dtype for dtype in DType if dtype.is_quantized)),
    "per_channel": True,
    "strided": "any",
    "empty": True,
}
_WORKSPACE_ELEMENTS = 1 << 24  # a huge tensor in F32 can exceed a device's largest buffer


@kernel(Quantize, **_DECLARED, rounding="even")
@packing_views
def opencl_quantize(device: Device, op: Quantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst, op.saturate)


@kernel(Dequantize, **_DECLARED)
@packing_views
def opencl_dequantize(device: Device, op: Dequantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)


def convert(device: Device, src: DeviceTensor, dst: DeviceTensor, saturate: bool = True) -> None:
    """Between two other types, values pass through F32, which saves a build for each pair."""
    if not dst.size:
        return
    if src.dtype == DType.F32:
        limit = dst.dtype.limits[1] if saturate else math.inf
        _launch(device, "quantize", src, dst, dst, float(limit))
    elif dst.dtype == DType.F32:
        _launch(device, "dequantize", src, dst, src)
    elif dst.size <= _WORKSPACE_ELEMENTS or 0 in (src.channel_axis, dst.channel_axis):
        _through(device, src, device.scratch(dst.shape, DType.F32), dst, saturate)
    else:
        rows = max(1, _WORKSPACE_ELEMENTS * len(dst) // dst.size)
        floats = device.scratch((rows, *dst.shape[1:]), DType.F32)
        for top in range(0, len(dst), rows):
            slab = slice(top, top + rows)
            _through(device, src[slab], floats[: len(dst) - top], dst[slab], saturate)


def _through(
    device: Device, src: DeviceTensor, floats: DeviceTensor, dst: DeviceTensor, saturate: bool
) -> None:
    convert(device, src, floats)
    convert(device, floats, dst, saturate)


def _launch(
    device: Device,
    entry: str,
    src: DeviceTensor,
    dst: DeviceTensor,
    stored: DeviceTensor,
    *more: float,
) -> None:
    scales, zero_points = np.atleast_1d(stored.scale, stored.zero_point)
    table = device.tensor(np.array([scales, 1 / scales, zero_points], np.float32))
    launcher = host.Launcher(device, src, dst)
    lanes = host.lanes_for(device, DType.F32)
    table_strides = channel_strides(len(dst.shape), stored.channel_axis)
    walk = Walk(launcher, lanes, *row_and_outer(dst.shape, src.strides, table_strides, dst.strides))
    args = [src, table, dst, len(scales), walk.struct, *more]
    defines = {**host.type_defines(stored.dtype), **walk.defines}
    variant = "per_tensor" if stored.channel_axis is None else "per_channel"
    variant = f"{variant}_fp8" if stored.dtype.is_fp8 else variant
    variant = variant if stored.dtype.is_quantized else "convert"
    launcher.launch("quantize.cl", entry, args, walk.items, defines, variant)
