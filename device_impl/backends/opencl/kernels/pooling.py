from typing import Any

import numpy as np

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    activation_fields,
    pieces,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.ops.pooling import Pooling
from kernelproof.ops.window import to_nchw
from kernelproof.parameters import NO_PAD, UNIT, Pad, Pair
from kernelproof.strides import padded_layout

_UNROLLED_SIZES = (2, 3, 7)
_SIGN_BITS = 0x80808080 - (1 << 32)  # of four codes, as an int
_KINDS = ("max", "avg", "l2")  # in the order of pools.h
_STRIP_ROWS = 4
_FLAT_BATCH, _FLAT_GROUP_SIZE = 2, 256
_FLAT_WIDEST = 128  # on wider images, a work group would mostly hold its margins


@kernel(
    Pooling,
    backend="opencl",
    dtypes=[*host.FLOATS, *host.QUANTIZED_8, "U8", "S8"],
    when={"indices": ANY, "activation": ANY},
    strided="any",
    empty=True,
    nan="ignore",
    rounding="even",
)
@packing_views
def opencl_pooling(
    device: Device, op: Pooling, src: DeviceTensor, dst: DeviceTensor, *indices: DeviceTensor
) -> None:
    if not dst.size:
        return
    launcher = host.Launcher(device, src, dst, *indices)
    batch, channels, down, across = to_nchw(dst.shape, op.layout)
    image = Pair(*to_nchw(src.shape, op.layout)[2:])
    window = op.window(*image)
    dense_strides = padded_layout(src.shape, NO_PAD)[0]
    variant = _variant(op, window)
    if variant == "3x3_strips" and _can_be_flat(launcher, op, src, dst):
        _pool_flat(launcher, op, src, dst)
        return

    args: list[Any] = [src, dst]
    args += [launcher.images(t.shape, t.strides, op.layout) for t in (src, dst)]
    args += [launcher.window(window, op.stride, op.pad), launcher.indices(*_counted(op, image))]
    args.append(_pooling_struct(op, src, dst))
    defines = {**host.type_defines(src.dtype if src.dtype.is_float else DType.U8), op.layout: None}
    if variant == "3x3_strips" or (launcher.on_gpu and not indices):
        defines["KIND"] = _KINDS.index(op.kind)
    if variant not in ("NxN", "indices"):
        defines["SIZE"] = window.height

    lanes, aligned = host.lanes_for(device, src.dtype), False
    if op.layout == "NHWC":
        aligned = launcher.aligned(lanes, channels, *src.strides[:3], *dst.strides[:3])
        channels = pieces(channels, lanes)
    elif variant == "3x3_strips" and not launcher.on_gpu:
        across = pieces(across, lanes)
    else:
        lanes = 1  # a GPU joins the accesses of neighbouring work items by itself
    defines |= host.vector_defines(lanes, aligned)

    if variant == "3x3_strips":
        source, entry = "pooling_strips.cl", "pool_strips"
        defines |= {"STRIDE": op.stride.height, "ROWS": _STRIP_ROWS}
        args.append(src.size if src.strides == dense_strides else 0)
        down = pieces(down, _STRIP_ROWS)
    else:
        source, entry = "pooling.cl", "pool"
        args.append(host.packed(*activation_fields(op.activation)))
    for places in indices:
        defines["INDICES"] = None
        args += [places, launcher.images(places.shape, places.strides, op.layout)]
        args.append(launcher.images(src.shape, dense_strides, op.layout))
    items = batch * channels * down * across
    args += [*map(launcher.axis, (channels, down, across)), items]
    variant = f"nhwc_{variant}" if op.layout == "NHWC" else variant
    launcher.launch(source, entry, args, items, defines, variant)


def _variant(op: Pooling, window: Pair) -> str:
    if op.indices:
        return "indices"
    in_strips = window == (3, 3) and op.stride in ((1, 1), (2, 2))
    if in_strips and op.kind != "l2" and op.activation is None:
        return "3x3_strips"
    if op.layout == "NCHW" and window.height == window.width in _UNROLLED_SIZES:
        return f"{window.height}x{window.width}"
    return "NxN"


def _can_be_flat(
    launcher: host.Launcher, op: Pooling, src: DeviceTensor, dst: DeviceTensor
) -> bool:
    lanes = host.lanes_for(launcher.device, src.dtype)
    return (
        (op.layout, op.stride, op.pad) == ("NCHW", UNIT, Pad(1, 1, 1, 1))
        and src.dtype.is_float
        and src.strides == dst.strides == padded_layout(src.shape, NO_PAD)[0]
        and lanes <= src.shape[-1] <= _FLAT_WIDEST
        and launcher.aligned(lanes, src.size)
    )


def _pool_flat(launcher: host.Launcher, op: Pooling, src: DeviceTensor, dst: DeviceTensor) -> None:
    lanes, (height, width) = host.lanes_for(launcher.device, src.dtype), src.shape[-2:]
    margin = pieces(width, lanes)
    groups = pieces(src.size // lanes, _FLAT_BATCH * _FLAT_GROUP_SIZE - 2 * margin)
    args = [src, dst, _pooling_struct(op, src, dst), float(not op.exclude_padding)]
    args += [launcher.axis(width), launcher.axis(height), margin, src.size]
    defines = {**host.type_defines(src.dtype), "KIND": _KINDS.index(op.kind)}
    defines |= {"BATCH": _FLAT_BATCH, "GROUP_SIZE": _FLAT_GROUP_SIZE}
    defines |= host.vector_defines(lanes, aligned=True)
    items = groups * _FLAT_GROUP_SIZE
    launcher.launch(
        "pooling_flat.cl", "pool_flat", args, items, defines, "3x3_flat", _FLAT_GROUP_SIZE
    )


def _pooling_struct(op: Pooling, src: DeviceTensor, dst: DeviceTensor) -> np.void:
    shift = 0 if src.dtype.is_float else -src.dtype.limits[0]
    fields: list[int | float] = [_KINDS.index(op.kind), _SIGN_BITS if shift else 0]
    for scale, inverse_scale, zero_point in map(host.quantization, (src, dst)):
        fields += scale, inverse_scale, zero_point + shift
    return host.packed(*fields)


def _counted(op: Pooling, image: Pair) -> tuple[int, int, int, int]:
    """The `area` whose cells count in an average. Those beyond the padding never do."""
    pad = NO_PAD if op.exclude_padding else op.pad
    return -pad.top, image.height + pad.bottom, -pad.left, image.width + pad.right
