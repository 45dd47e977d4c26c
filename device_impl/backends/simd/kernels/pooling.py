from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor, Struct
from kernelproof.ops.pooling import KINDS, Pooling
from kernelproof.ops.window import to_nchw
from kernelproof.parameters import UNIT

_SOURCES = ["pooling_lines.c", "pooling_max.c", "pooling_nchw.c", "pooling_nhwc.c"]
_WIDEST_KERNEL, _LONGEST_STRIDE = 64, 4  # what the lines of nchw_rows have room for


@kernel(
    Pooling,
    backend=c.LEVELS,
    dtypes=[*c.FLOATS, "QASYMM8", "QASYMM8_SIGNED", "QSYMM8", "QSYMM16", "U8", "S8", "S16"],
    when={"activation": ANY, "indices": ANY},
    strided="any",
    empty=True,
    nan="propagate",
    rounding="even",
)
@packing_views
def simd_pooling(
    device: Device,
    op: Pooling,
    image: DeviceTensor,
    pooled: DeviceTensor,
    indices: DeviceTensor | None = None,
) -> None:
    batch, channels, height, width = to_nchw(image.shape, op.layout)
    down, across = to_nchw(pooled.shape, op.layout)[2:]
    window = op.window(height, width)
    steps = pooled.size * window.height * window.width
    image_rows = c.work(device, batch * down, steps)
    plane_rows = c.work(device, batch * channels * down, steps)
    same = (image.scale, image.zero_point) == (pooled.scale, pooled.zero_point)
    only_selects = op.kind == "max" and op.activation is None and same
    if op.layout == "NCHW":
        fits = window.width <= _WIDEST_KERNEL and op.stride.width <= _LONGEST_STRIDE
        entry, work = "nchw_rows" if fits and across > 1 else "nchw_windows", plane_rows
    else:
        is_bytes = only_selects and image.dtype.itemsize == 1
        entry, work = "nhwc_bytes" if is_bytes else "nhwc", image_rows
    stream = entry in ("nchw_rows", "nhwc_bytes") and c.is_worth_streaming(pooled)
    job = _job(device, op, image, pooled, only_selects, stream)
    device.launch(_SOURCES, entry, args=[job], variant=entry + c.STREAMED * stream, **work)
    if indices is not None:
        planar = op.layout == "NCHW"
        dense = (height * width, width, 1) if planar else (1, width * channels, channels)
        args = [_job(device, op, image, indices, True, False), device.struct(0, *dense)]
        device.launch(_SOURCES, "indices", args=args, **image_rows)


def _job(
    device: Device, op: Pooling, image: DeviceTensor, out: DeviceTensor, raw: bool, stream: bool
) -> Struct:
    """`raw` takes codes for the values themselves."""
    channels, *size = to_nchw(image.shape, op.layout)[1:]
    positions = to_nchw(out.shape, op.layout)[2:]
    return device.struct(
        *((image, 1, 0, out, 1, 0) if raw else (*c.tensor_fields(image), *c.tensor_fields(out))),
        *(*to_nchw(image.strides, op.layout), *to_nchw(out.strides, op.layout)),
        *c.slide_fields(size, positions, op.window(*size), op.stride, op.pad, UNIT),
        *(channels, *c.activation_fields(op.activation), KINDS.index(op.kind)),
        *(c.type_number(image), op.exclude_padding, stream),
    )
