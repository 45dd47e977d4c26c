from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.elementwise import KINDS, Elementwise
from kernelproof.strides import broadcast_strides

_MAY_OVERFLOW = ("add", "sub", "mul", "squared_diff", "prelu")


@kernel(
    Elementwise,
    backend=c.LEVELS,
    dtypes=c.FLOATS + c.QUANTIZED + c.INTEGERS,
    when={"activation": ANY},
    strided="any",
    in_place=True,
    empty=True,
    nan="propagate",
    rounding="even",
)
@packing_views
def simd_elementwise(
    device: Device, op: Elementwise, x: DeviceTensor, y: DeviceTensor, out: DeviceTensor
) -> None:
    strides = [broadcast_strides(t.shape, t.strides, len(out.shape)) for t in (x, y, out)]
    axes = device.struct(*c.axes_fields(out.shape, *strides))
    kind = KINDS.index(op.kind)
    if out.dtype.is_integer:
        saturate = op.overflow == "saturate" and op.kind in _MAY_OVERFLOW
        job = device.struct(x, y, out, kind, saturate, op.int_division == "floor")
        entry, variant = "elementwise_integer", "saturating" if saturate else "wrapping"
        args: list[object] = [job, axes]
    else:
        tensors = (*c.tensor_fields(x), *c.tensor_fields(y), *c.tensor_fields(out))
        stream = c.is_worth_streaming(out)
        job = device.struct(*tensors, *c.activation_fields(op.activation), stream)
        entry, variant = "elementwise", "float" if out.dtype.is_float else "quantized"
        variant += c.STREAMED * stream
        args = [kind, job, axes]
    device.launch(
        f"{entry}.c",
        entry,
        args=args,
        defines={"TYPE": c.type_name(out.dtype)},
        variant=variant,
        **c.work(device, out.size, out.size),
    )
