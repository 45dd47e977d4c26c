from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels.host import FLOATS, QUANTIZED_8, on_gpu
from kernelproof.device_impl.backends.opencl.kernels.matmul_scale import scaled_matmul
from kernelproof.device_impl.backends.opencl.kernels.products import (
    DTYPES,
    Operand,
    finish,
    multiply,
    multiply_in_stages,
)
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import as_matrices, channel_strides
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.ops.fp8 import FP8_TYPES
from kernelproof.ops.matmul import MatMul


@kernel(
    MatMul,
    backend="opencl",
    dtypes=(*DTYPES, *FP8_TYPES),
    out_dtypes=(*FLOATS, "BF16", *QUANTIZED_8, "S32", *FP8_TYPES),
    per_channel=True,
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="ignore",
    rounding="even",
)
@packing_views
def opencl_matmul(device: Device, op: MatMul, *tensors: DeviceTensor) -> None:
    a, b, *bias, dst = tensors
    if not dst.size:
        return
    if a.dtype.is_fp8 or a.dtype != dst.dtype:
        scaled_matmul(device, op, *tensors)
        return
    a, b, dst = as_matrices(a, b, dst)
    if on_gpu(device) and dst.dtype is DType.F32 and not bias and op.activation is None:
        multiply_in_stages(device, a, b, dst)
        return
    rank = len(b.shape)
    columns = b.transpose(*range(rank - 2), -1, -2)
    per_column = None if b.channel_axis is None else channel_strides(rank, rank - 2)
    sums = multiply(device, Operand(a, a.zero_point), Operand(columns, b.zero_point, 1, per_column))
    channels = channel_strides(len(dst.shape), len(dst.shape) - 1)
    finish(device, op.activation, (a, b, *bias), sums, dst, channels)
