from kernelproof.device_impl.backends.opencl.kernels.conversion import DTYPES, convert
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.quantize import Quantize


@kernel(Quantize, backend="opencl", dtypes=DTYPES, strided=True, empty=True, rounding="even")
def opencl_quantize(device: Device, op: Quantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)
