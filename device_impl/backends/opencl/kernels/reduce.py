from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk, rows_struct
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import merged, row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.reduce import Lines, reduction_fields
from kernelproof.ops.reduce import Reduce


@kernel(
    Reduce,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16"],
    when={"index_type": ANY},
    where=lambda op, x, _: not op.gives_indices or x.shape[op.axis] < 2**31,  # lanes of 32 bits
    strided="any",
    empty=True,
    nan="propagate",
    ties="first",
)
@packing_views
def opencl_reduce(device: Device, op: Reduce, src: DeviceTensor, dst: DeviceTensor) -> None:
    if not dst.size:
        return
    launcher, lanes = host.Launcher(device, src, dst), host.lanes_for(device, src.dtype)
    lines = Lines.of(op.axis, src, dst)
    strides = lines.src_strides, (0,) * len(lines.shape), lines.dst_strides
    walk = Walk(launcher, lanes, *row_and_outer(lines.shape, *strides))
    defines = {**host.type_defines(src.dtype), **walk.defines}
    defines |= {**launcher.line_defines(), "ALIGNED_LOADS": False}
    args = [src, dst, host.packed(*reduction_fields(op.kind, lines, dst)), lines.length]
    if lines.are_contiguous:
        outer, group_size = merged(lines.shape, *strides), defines["GROUP_SIZE"]
        starts = (axis.strides[0] for axis in outer)
        defines["ALIGNED_LOADS"] = launcher.aligned(lanes, lines.length, *starts)
        args.append(rows_struct(launcher, outer))
        items = dst.size * group_size
        launcher.launch("reduce.cl", "reduce_inner", args, items, defines, "inner", group_size)
    else:
        args += [lines.stride, walk.struct]
        launcher.launch("reduce.cl", "reduce_outer", args, walk.items, defines, "outer")
