from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.gather import gathering_strides
from kernelproof.ops.gather import Gather

_BATCH = 2  # vectors that share the wait for their index


@kernel(
    Gather,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16"],
    when={"index_type": ANY},
    strided="any",
    empty=True,
)
@packing_views
def opencl_gather(
    device: Device, op: Gather, src: DeviceTensor, indices: DeviceTensor, dst: DeviceTensor
) -> None:
    if not dst.size:
        return
    launcher, lanes = host.Launcher(device, src, indices, dst), host.lanes_for(device, dst.dtype)
    row, outer = row_and_outer(dst.shape, *gathering_strides(op.axis, src, indices), dst.strides)
    walk = Walk(launcher, lanes, row, outer, _BATCH)
    extent, stride, by_element = src.shape[op.axis], src.strides[op.axis], row.strides[1]
    strides = [step for axis in outer for step in axis.strides[::2]]
    aligned = not by_element and launcher.aligned(lanes, row.extent, stride, *strides)
    defines = {**host.bits_defines(dst.dtype), **walk.defines}
    defines |= host.vector_defines(lanes, aligned)
    args = [src, indices, dst, indices.dtype.itemsize, extent, stride, walk.struct]
    variant = "elements" if by_element else "slices"
    launcher.launch("gather.cl", "gather", args, walk.items, defines, variant)
