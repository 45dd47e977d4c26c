import numpy as np

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.elementwise import KINDS, Elementwise
from kernelproof.strides import broadcast_strides

_MAY_OVERFLOW = ("add", "sub", "mul", "squared_diff", "prelu")
_FARTHEST_SCALE = 128  # so that powers of two give exact sums in a float, and ties are seen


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
    fields = c.axes_fields(out.shape, *strides)
    axes, kind = device.struct(*fields), KINDS.index(op.kind)
    if out.dtype.is_integer:
        saturate = op.overflow == "saturate" and op.kind in _MAY_OVERFLOW
        job = device.struct(x, y, out, kind, saturate, op.int_division == "floor")
        source = entry = "elementwise_integer"
        variant = "saturating" if saturate else "wrapping"
        args: list[object] = [job, axes]
    else:
        tensors = (*c.tensor_fields(x), *c.tensor_fields(y), *c.tensor_fields(out))
        stream = c.is_worth_streaming(out)
        job = device.struct(*tensors, *c.activation_fields(op.activation), stream)
        source = entry = "elementwise"
        variant, args = "float" if out.dtype.is_float else "quantized", [kind, job, axes]
        _, x_stride, y_stride, *_ = fields
        if x_stride and y_stride and (terms := _terms(op, x, y, out)):
            entry = variant = "sum_of_codes"
            args[0] = device.struct(*terms)
        variant += c.STREAMED * stream
    device.launch(
        f"{source}.c",
        entry,
        args=args,
        defines={"TYPE": c.type_name(out.dtype)},
        variant=variant,
        **c.work(device, out.size, out.size),
    )


def _terms(
    op: Elementwise, x: DeviceTensor, y: DeviceTensor, out: DeviceTensor
) -> tuple[float, float, float] | None:
    """A `struct terms`, if `sum_of_codes` can do the op."""
    if out.dtype.itemsize != 1 or op.kind not in ("add", "sub") or op.activation:
        return None
    of_x, of_y = (t.scale / out.scale for t in (x, y))
    if not all(1 / _FARTHEST_SCALE <= factor <= _FARTHEST_SCALE for factor in (of_x, of_y)):
        return None
    of_x, of_y = float(np.float32(of_x)), float(np.float32(of_y if op.kind == "add" else -of_y))
    return of_x, of_y, -(of_x * x.zero_point + of_y * y.zero_point)
