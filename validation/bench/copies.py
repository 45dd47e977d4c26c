"""The copies that set a device's bandwidth. They are checked and timed like any other kernel."""

from kernelproof.case import Case
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.concatenate import Concatenate
from kernelproof.validation.bench.rows import sized

_ITEM_BYTES = 1 << 16


def copy_case(least_bytes: int) -> Case:
    return sized(f"concatenate shape={{N}}x{_ITEM_BYTES} dtype=U8", least_bytes)


@kernel(Concatenate, backend="simd", dtypes="U8", name="memcpy")
def library_copy(device: Device, _op: Concatenate, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_library", args=[src, dst, _ITEM_BYTES], grid=len(src))


@kernel(Concatenate, backend="simd", dtypes="U8", name="streaming stores")
def streaming_copy(device: Device, _op: Concatenate, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.c", "copy_streaming", args=[src, dst, _ITEM_BYTES], grid=len(src))


@kernel(Concatenate, backend="opencl", dtypes="U8", name="OpenCL copy")
def opencl_copy(device: Device, _op: Concatenate, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.cl", "copy", args=[src, dst], grid=src.size // 16, local=128)


@kernel(Concatenate, backend="torch", dtypes="U8", name="torch copy_")
def torch_copy(_device: Device, _op: Concatenate, src: DeviceTensor, dst: DeviceTensor) -> None:
    dst.array.copy_(src.array)


@kernel(Concatenate, backend="gles", dtypes="U8", name="OpenGL ES copy")
def gles_copy(device: Device, _op: Concatenate, src: DeviceTensor, dst: DeviceTensor) -> None:
    device.launch("copy.comp", args=[src, dst], grid=(_ITEM_BYTES // 16, len(src)))


BY_BACKEND = {
    "simd": (library_copy, streaming_copy),
    "opencl": (opencl_copy,),
    "torch": (torch_copy,),
    "gles": (gles_copy,),
}
