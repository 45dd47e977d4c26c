from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import activation_fields, row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.activate import Activate


@kernel(
    Activate,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16"],
    strided="any",
    in_place=True,
    empty=True,
    nan="ignore",
)
@packing_views
def opencl_activate(device: Device, op: Activate, src: DeviceTensor, dst: DeviceTensor) -> None:
    if not dst.size:
        return
    launcher, lanes = host.Launcher(device, src, dst), host.lanes_for(device, dst.dtype)
    row, outer = row_and_outer(dst.shape, src.strides, (0,) * len(dst.shape), dst.strides)
    walk = Walk(launcher, lanes, row, outer)
    aligned = launcher.aligned(lanes, row.extent, *(s for axis in outer for s in axis.strides))
    defines = {**host.type_defines(dst.dtype), **walk.defines}
    defines |= host.vector_defines(lanes, aligned)
    args = [src, dst, host.packed(*activation_fields(op.activation)), walk.struct]
    launcher.launch("activate.cl", "activate_each", args, walk.items, defines, "float")
