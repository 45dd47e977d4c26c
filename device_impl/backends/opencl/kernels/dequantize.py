from kernelproof.device_impl.backends.opencl.kernels.conversion import DTYPES, convert
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.dequantize import Dequantize


@kernel(Dequantize, backend="opencl", dtypes=DTYPES, strided=True, empty=True)
def opencl_dequantize(device: Device, op: Dequantize, src: DeviceTensor, dst: DeviceTensor) -> None:
    convert(device, src, dst)
