from typing import Any

from kernelproof.constraints import ANY
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.fences import padded_layout
from kernelproof.device_impl.opencl.kernels import launching as cl
from kernelproof.ops.parameters import NO_PAD
from kernelproof.ops.pooling import Pooling
from kernelproof.ops.window import to_nchw

_UNROLLED_SIZES = (2, 3, 7)
_STRIP_ROWS = 4


@kernel(
    Pooling,
    backend="opencl",
    dtypes=[*cl.FLOATS, *cl.QUANTIZED_8, "U8", "S8"],
    when={"indices": ANY, "activation": ANY},
    strided=True,
    empty=True,
    nan="ignore",
    rounding="even",
)
def opencl_pooling(
    device: Device, op: Pooling, src: DeviceTensor, dst: DeviceTensor, *indices: DeviceTensor
) -> None:
    if not dst.size:
        return
    launcher = cl.Launcher(device, src, dst, *indices)
    batch, channels, down, across = to_nchw(dst.shape, op.layout)
    window = op.window(*to_nchw(src.shape, op.layout)[2:])
    dense_strides = padded_layout(src.shape, NO_PAD)[0]
    plain = not (op.indices or op.activation) and window.height == window.width
    size = window.height if plain else None

    args: list[Any] = [
        src,
        dst,
        *(launcher.images(t.shape, t.strides, op.layout) for t in (src, dst)),
    ]
    args.append(launcher.window(window, op.stride, op.pad))
    args.append(
        cl.packed(op.kind == "l2", op.exclude_padding, *cl.quantization(src), *cl.quantization(dst))
    )
    defines = {**cl.type_defines(src.dtype), op.layout: None}
    if op.kind == "max":
        defines["MAXIMUM"] = None
    in_strips = size == 3 and op.stride in ((1, 1), (2, 2))
    if op.layout == "NHWC":
        lanes = cl.lanes_for(device, src.dtype)
        aligned = launcher.aligned(lanes, channels, *src.strides[:3], *dst.strides[:3])
        channels = cl.pieces(channels, lanes)
    else:
        lanes = cl.lanes_for(device, src.dtype) if in_strips and not launcher.on_gpu else 1
        aligned = False
        across = cl.pieces(across, lanes)
    defines |= cl.vector_defines(lanes, aligned)

    if in_strips:
        source, entry, variant = "pooling_strips.cl", "pool_strips", "3x3_strips"
        defines |= {"SIZE": size, "STRIDE": op.stride.height, "ROWS": _STRIP_ROWS}
        args.append(src.size if src.strides == dense_strides else 0)
        down = cl.pieces(down, _STRIP_ROWS)
    else:
        source, entry, variant = "pooling.cl", "pool", "NxN"
        args.append(cl.packed(*cl.activation_fields(op.activation)))
        if op.layout == "NCHW" and size in _UNROLLED_SIZES:
            variant, defines["SIZE"] = f"{size}x{size}", size
        if cl.is_transcendental(op.activation):
            defines["TRANSCENDENTAL"] = True
        for places in indices:
            variant, defines["INDICES"] = "indices", None
            args += [places, launcher.images(places.shape, places.strides, op.layout)]
            args.append(launcher.images(src.shape, dense_strides, op.layout))
    items = batch * channels * down * across
    args += [*map(launcher.axis, (channels, down, across)), items]
    variant = f"nhwc_{variant}" if op.layout == "NHWC" else variant
    launcher.launch(source, entry, args, items, defines, variant)
