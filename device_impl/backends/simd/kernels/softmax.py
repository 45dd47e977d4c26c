import math

from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.softmax import Softmax


@kernel(
    Softmax,
    backend=c.LEVELS,
    dtypes=c.FLOATS + c.QUANTIZED,
    strided="any",
    in_place=True,
    empty=True,
    nan="propagate",
)
@packing_views
def simd_softmax(device: Device, op: Softmax, x: DeviceTensor, out: DeviceTensor) -> None:
    axis = op.axis % len(x.shape)
    steps = x.strides[axis], out.strides[axis]
    lines = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    tensors = (*c.tensor_fields(x), *c.tensor_fields(out))
    entry = "softmax_along" if steps == (1, 1) else "softmax_across"
    stream = entry == "softmax_along" and c.is_worth_streaming(out)
    job = device.struct(*tensors, c.type_number(x), x.shape[axis], *steps, stream)
    device.launch(
        "softmax.c",
        entry,
        args=[job, device.struct(*c.axes_fields(lines, x.strides, out.strides))],
        variant=entry + c.STREAMED * stream,
        **c.work(device, math.prod(lines), x.size),
    )
