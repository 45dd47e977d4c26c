"""The copies that set the device's bandwidth, and the targets of the built-in kernels."""

from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.driver import DeviceInfo


@kernel("concatenate", backend="simd", dtypes="U8", name="memcpy")
def library_copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_library", args=[src, dst, src.shape[1]], grid=len(src))


@kernel("concatenate", backend="simd", dtypes="U8", name="streaming stores")
def streaming_copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_streaming", args=[src, dst, src.shape[1]], grid=len(src))


def speed_targets(_device: DeviceInfo) -> dict[str, tuple[float, float | None]]:
    return {"share of copy bandwidth": (0.70, 0.40), "the faster peer": (1.5, 0.9)}
