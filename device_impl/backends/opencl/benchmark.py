"""The copy that sets the device's bandwidth, and the targets of the built-in kernels."""

from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.driver import DeviceInfo


@kernel("concatenate", backend="opencl", dtypes="U8", name="OpenCL copy")
def copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.cl", "copy", args=[src, dst], grid=src.size // 16, local=128)


def speed_targets(device: DeviceInfo) -> dict[str, tuple[float, float | None]]:
    if not device.is_gpu:
        return {"share of copy bandwidth": (0.35, None), "torch eager": (1.0, None)}
    return {
        "share of copy bandwidth": (0.88, 0.75),
        "torch eager": (2.0, None),
        "torch.compile": (1.25, 0.95),
        "torch eager on matmul_f32": (0.75, None),
    }
