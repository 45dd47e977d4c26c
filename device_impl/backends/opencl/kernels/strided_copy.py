from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import rows_struct
from kernelproof.device_impl.runtime.adapter_helpers import Axis, merged
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.packing import from_lowest, packing_with


def _copy(device: Device, src: DeviceTensor, dst: DeviceTensor) -> None:
    launcher = host.Launcher(device, src, dst)
    unused = (0,) * len(dst.shape)
    row, *outer = merged(dst.shape, src.strides, unused, dst.strides) or [Axis(1, (0, 0, 0))]
    (src_lowest, src_origin), (dst_lowest, dst_origin) = from_lowest(src), from_lowest(dst)
    args = [
        *(src_lowest, dst_lowest, launcher.indices(src_origin, 0, dst_origin)),
        *(launcher.axis(row.extent), launcher.indices(*row.strides)),
        *(rows_struct(launcher, outer), dst.size),
    ]
    defines = host.bits_defines(dst.dtype)
    launcher.launch("strided_copy.cl", "strided_copy", args, dst.size, defines, "view")


packing_views = packing_with(_copy)
