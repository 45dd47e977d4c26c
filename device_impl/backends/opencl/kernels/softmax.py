from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk, rows_struct
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import merged, row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.softmax import Softmax

_BATCHES = (2, 8)  # a line that stays in registers needs each exponential only once


@kernel(
    Softmax,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16", *host.QUANTIZED_8],
    strided="any",
    in_place=True,
    empty=True,
)
@packing_views
def opencl_softmax(device: Device, op: Softmax, src: DeviceTensor, dst: DeviceTensor) -> None:
    if not dst.size:
        return
    launcher = host.Launcher(device, src, dst)
    axis = op.axis % len(dst.shape)
    length, steps = dst.shape[axis], (src.strides[axis], 0, dst.strides[axis])
    lines = (*dst.shape[:axis], 1, *dst.shape[axis + 1 :])
    strides = src.strides, (0,) * len(lines), dst.strides
    lanes = host.lanes_for(device, src.dtype)
    walk = Walk(launcher, lanes, *row_and_outer(lines, *strides))
    defines = {**host.type_defines(src.dtype), **walk.defines}
    holding = (batch for batch in _BATCHES if batch * lanes * launcher.group_size >= length)
    defines |= launcher.line_defines(next(holding, _BATCHES[-1]))
    args = [src, dst, *(host.packed(*host.quantization(t)) for t in (src, dst)), length]
    if steps == (1, 0, 1):
        outer, group_size = merged(lines, *strides), defines["GROUP_SIZE"]
        aligned = launcher.aligned(lanes, length, *(s for axis in outer for s in axis.strides))
        defines |= host.vector_defines(lanes, aligned)
        args.append(rows_struct(launcher, outer))
        items = dst.size // length * group_size
        launcher.launch("softmax.cl", "softmax_inner", args, items, defines, "inner", group_size)
    else:
        defines |= host.vector_defines(lanes, aligned=False)  # so that a CPU builds both at once
        args += [launcher.indices(*steps), walk.struct]
        launcher.launch("softmax.cl", "softmax_outer", args, walk.items, defines, "outer")
