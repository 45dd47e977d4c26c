from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.activate import Activate


@kernel(
    Activate,
    backend=c.LEVELS,
    dtypes=c.FLOATS,
    strided="any",
    in_place=True,
    empty=True,
    nan="propagate",
)
@packing_views
def simd_activate(device: Device, op: Activate, x: DeviceTensor, out: DeviceTensor) -> None:
    tensors = (*c.tensor_fields(x), *c.tensor_fields(out))
    stream = c.is_worth_streaming(out)
    job = device.struct(*tensors, c.type_number(x), *c.activation_fields(op.activation), stream)
    device.launch(
        "activate.c",
        "activate",
        args=[job, device.struct(*c.axes_fields(x.shape, x.strides, out.strides))],
        variant="activate" + c.STREAMED * stream,
        **c.work(device, x.size, x.size),
    )
