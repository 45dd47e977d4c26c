"""The copies that set the device's bandwidth, and the targets of the built-in kernels."""

from kernelproof.device_impl.backends.simd.levels import select_level
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.processes import host_features


@kernel("concatenate", backend="simd", dtypes="U8", name="memcpy")
def library_copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_library", args=[src, dst, src.shape[1]], grid=len(src))


@kernel("concatenate", backend="simd", dtypes="U8", name="streaming stores")
def streaming_copy(device: Device, _op: object, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_streaming", args=[src, dst, src.shape[1]], grid=len(src))


def speed_targets(_device: DeviceInfo) -> dict[str, tuple[float, float | None]]:
    return {
        "share of copy bandwidth": (0.70, 0.45),
        "the faster peer": (1.8, 1.0),
        "torch eager on matmul_f32": (1.0, None),
        "share of copy bandwidth on matvec_q4_0": (0.70, None),
    }


def instruction_limit(target: str) -> str | None:
    level = select_level(target.partition(":")[2])
    return level.title if level.title == "AVX2" and "avx512f" in host_features() else None
