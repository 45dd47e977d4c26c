from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import channel_strides
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.dequantize import Dequantize
from kernelproof.ops.quantize import Quantize

_TYPES = [*c.FLOATS, *c.QUANTIZED, "QSYMM8_PER_CHANNEL"]


@kernel(Quantize, backend=c.LEVELS, dtypes=_TYPES, strided="any", empty=True, rounding="even")
@packing_views
def simd_quantize(device: Device, _op: Quantize, reals: DeviceTensor, codes: DeviceTensor) -> None:
    _convert(device, "quantize", reals, codes)


@kernel(Dequantize, backend=c.LEVELS, dtypes=_TYPES, strided="any", empty=True)
@packing_views
def simd_dequantize(
    device: Device, _op: Dequantize, codes: DeviceTensor, reals: DeviceTensor
) -> None:
    _convert(device, "dequantize", reals, codes)


def _convert(device: Device, entry: str, reals: DeviceTensor, codes: DeviceTensor) -> None:
    axis = codes.channel_axis
    tables = c.channel_tables(device, codes, 1 if axis is None else codes.shape[axis])
    job = device.struct(reals, codes, c.type_number(reals), c.type_number(codes), *tables)
    table_strides = channel_strides(len(codes.shape), axis)
    axes = c.axes_fields(codes.shape, reals.strides, codes.strides, table_strides)
    device.launch(
        "quantize.c",
        entry,
        args=[job, device.struct(*axes)],
        variant="per_tensor" if axis is None else "per_channel",
        **c.work(device, codes.size, codes.size),
    )
