"""The copy that sets the device's bandwidth."""

from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor


@kernel("concatenate", backend="cuda", dtypes="U8", name="CUDA copy")
def copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.cu", "copy", args=[src, dst], grid=src.size // 16, local=128)
