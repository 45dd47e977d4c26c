import math
from typing import Any

import numpy as np

from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import channel_strides
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType, stored_bits
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.fp8 import FP8_TYPES
from kernelproof.ops.quantize import Quantize

_DECLARED: dict[str, Any] = {
    "backend": c.LEVELS,
    "dtypes": [*c.FLOATS, *c.QUANTIZED, "QSYMM8_PER_CHANNEL", *FP8_TYPES],
    "per_channel": True,
    "strided": "any",
    "empty": True,
}


@kernel(Quantize, **_DECLARED, rounding="even")
@packing_views
def simd_quantize(device: Device, op: Quantize, reals: DeviceTensor, codes: DeviceTensor) -> None:
    _convert(device, "quantize", reals, codes, codes.scale, op.saturate)


@kernel(Dequantize, **_DECLARED)
@packing_views
def simd_dequantize(
    device: Device, _op: Dequantize, codes: DeviceTensor, reals: DeviceTensor
) -> None:
    _convert(device, "dequantize", reals, codes, codes.scale)


def widened(device: Device, codes: DeviceTensor) -> DeviceTensor:
    """Without the scale: FP8 codes in F32, and integer ones in S32, less their zero point."""
    wide = device.scratch(codes.shape, DType.F32 if codes.dtype.is_fp8 else DType.S32)
    _convert(device, "dequantize", wide, codes, scale=1.0)
    return wide


def stored_as(tensor: DeviceTensor) -> int:
    """The `enum type` in which C loads and stores its elements."""
    return c.TYPES.index("U8") if tensor.dtype.is_fp8 else c.type_number(tensor)


def fp8_fields(dtype: DType, saturate: bool) -> tuple[int, int, int, float]:
    """A `struct fp8`."""
    encoding = dtype.traits.encoding
    if not (dtype.is_fp8 and encoding):
        return 0, 0, 0, 0
    first_special = stored_bits(int(encoding.largest), dtype) + 1
    limit = encoding.largest if saturate else math.inf
    return encoding.precision - 1, 1 - encoding.min_exponent, first_special, limit


def _convert(
    device: Device,
    entry: str,
    reals: DeviceTensor,
    codes: DeviceTensor,
    scale: Any,
    saturate: bool = True,
) -> None:
    axis = codes.channel_axis
    channels = 1 if axis is None else codes.shape[axis]
    job = device.struct(
        *(reals, codes, stored_as(reals), stored_as(codes), *fp8_fields(codes.dtype, saturate)),
        device.tensor(np.full(channels, scale, np.float32)),
        device.tensor(np.full(channels, codes.zero_point, np.int32)),
    )
    table_strides = channel_strides(len(codes.shape), axis)
    axes = c.axes_fields(codes.shape, reals.strides, codes.strides, table_strides)
    variant = "per_tensor" if axis is None else "per_channel"
    device.launch(
        "quantize.c",
        entry,
        args=[job, device.struct(*axes)],
        variant=f"{variant}_fp8" if codes.dtype.is_fp8 else variant,
        **c.work(device, codes.size, codes.size),
    )
