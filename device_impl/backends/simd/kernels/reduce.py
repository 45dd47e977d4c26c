from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.reduce import Lines, reduction_fields
from kernelproof.ops.reduce import Reduce


@kernel(
    Reduce,
    backend=c.LEVELS,
    dtypes=c.FLOATS,
    when={"index_type": ANY},
    where=lambda op, x, _: not op.gives_indices or x.shape[op.axis] < 2**31,  # lanes of 32 bits
    strided="any",
    empty=True,
    nan="propagate",
    ties="first",
)
@packing_views
def simd_reduce(device: Device, op: Reduce, x: DeviceTensor, out: DeviceTensor) -> None:
    lines = Lines.of(op.axis, x, out)
    tensors = (*c.tensor_fields(x), *c.tensor_fields(out))
    how = c.type_number(x), *reduction_fields(op.kind, lines, out), lines.length, lines.stride
    axes = c.axes_fields(lines.shape, lines.src_strides, lines.dst_strides)
    device.launch(
        "reduce.c",
        "reduce_along" if lines.are_contiguous else "reduce_across",
        args=[device.struct(*tensors, *how), device.struct(*axes)],
        **c.work(device, out.size, x.size),
    )
