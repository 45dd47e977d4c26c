"""The copy that sets the device's bandwidth."""

from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor


@kernel("concatenate", backend="gles", dtypes="U8", name="OpenGL ES copy")
def copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.comp", args=[src, dst], grid=(src.shape[1] // 16, len(src)))
