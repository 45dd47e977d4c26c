"""The copy that sets the device's bandwidth."""

from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor


@kernel("concatenate", backend="torch", dtypes="U8", name="torch copy_")
def copy(_device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    dst.array.copy_(src.array)
