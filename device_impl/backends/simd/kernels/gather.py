from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.gather import gathering_strides
from kernelproof.ops.gather import Gather


@kernel(
    Gather, backend=c.LEVELS, dtypes=c.FLOATS, when={"index_type": ANY}, strided="any", empty=True
)
@packing_views
def simd_gather(
    device: Device, op: Gather, data: DeviceTensor, indices: DeviceTensor, out: DeviceTensor
) -> None:
    strides = (*gathering_strides(op.axis, data, indices), out.strides)
    row, _ = row_and_outer(out.shape, *strides)
    sizes = out.dtype.itemsize, indices.dtype.itemsize
    entry = "gather_elements" if row.strides[1] else "gather_slices"
    stream = entry == "gather_slices" and c.is_worth_streaming(out)
    indexed = data.shape[op.axis], data.strides[op.axis]
    job = device.struct(data, indices, out, *sizes, *indexed, stream)
    device.launch(
        "gather.c",
        entry,
        args=[job, device.struct(*c.axes_fields(out.shape, *strides))],
        variant=entry + c.STREAMED * stream,
        **c.work(device, out.size, out.size),
    )
