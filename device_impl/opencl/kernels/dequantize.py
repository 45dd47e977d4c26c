from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.opencl.kernels.conversion import convert
from kernelproof.dtypes import DType
from kernelproof.ops.dequantize import Dequantize


@kernel(
    Dequantize,
    backend="opencl",
    dtypes=[dtype for dtype in DType if dtype.is_quantized],
    where=lambda op, src, dst: dst.dtype != DType.F64,
    strided=True,
    empty=True,
)
def opencl_dequantize(device: Device, op: Dequantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)
