"""Launches the im2col kernels, which also serve depthwise im2col and convolution."""

from functools import cache
from typing import Any

import numpy as np

from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.opencl.kernels import launching as cl
from kernelproof.dtypes import DType, bits_of
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import span, to_nchw

DTYPES = (*cl.FLOATS, "BF16", *cl.QUANTIZED_8)

_UNROLLED_SIZES = {"NCHW": (1, 3, 5, 11), "NHWC": (3, 9)}
_WIDE_TILE = (32, 64)  # rows and columns
_NARROW_TILE_COLUMNS = 25  # up to here a tile holds whole rows, as for most depthwise windows


def write_patches(
    device: Device, op: Im2Col | DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    """`dst` has four axes: image, group, position and tap."""
    if not dst.size:
        return
    launcher = cl.Launcher(device, src, dst)
    batch, channels, height, width = to_nchw(src.shape, op.layout)
    groups, positions, columns = dst.shape[1:]
    repeats = op.depth_multiplier if isinstance(op, DepthwiseIm2Col) else 1
    down, across = op.output_extent(height, width)
    matrices = launcher.indices(
        *dst.strides[:3],
        *(field for n in (groups, down, across, repeats) for field in launcher.axis_fields(n)),
        *(channels * repeats // groups, op.bias),
    )
    args: list[Any] = [src, dst, launcher.images(src.shape, src.strides, op.layout)]
    args += [launcher.window(op.kernel, op.stride, op.pad, op.dilation), matrices]
    args += [_bits(src.zero_point, src.dtype), _bits(1, src.dtype)]
    variant, defines = _variant(op, (height, width), (down, across))
    defines |= cl.bits_defines(src.dtype)

    if op.layout == "NHWC":
        lanes = cl.lanes_for(device, src.dtype)
        aligned = launcher.aligned(lanes, channels, *src.strides[:3], *dst.strides[:3])
        runs = cl.pieces(max(channels, 1), launcher.run(lanes))
        items = batch * positions * runs
        args += [launcher.axis(runs), items]
        defines |= {**cl.vector_defines(lanes, aligned), "RUN": launcher.run(lanes)}
        launcher.launch("im2col_nhwc.cl", "im2col_nhwc", args, items, defines, f"nhwc_{variant}")
    # A 1x1 window makes im2col a transposition, for which a CPU too is better off with tiles.
    elif launcher.on_gpu or variant == "1x1":
        size = launcher.group_size
        taps = op.kernel.height * op.kernel.width
        narrow = "SIZE" in defines and 1 < columns == taps <= _NARROW_TILE_COLUMNS
        tile_rows, tile_columns = (size, taps) if narrow else _WIDE_TILE
        tiles = cl.pieces(positions, tile_rows), cl.pieces(columns, tile_columns)
        items = batch * groups * tiles[0] * tiles[1] * size
        args += map(launcher.axis, tiles)
        defines |= {"LANES": 1, "GROUP_SIZE": size}
        defines |= {"TILE_ROWS": tile_rows, "TILE_COLUMNS": tile_columns}
        launcher.launch("im2col_tiles.cl", "im2col_tiles", args, items, defines, variant)
    else:
        defines["LANES"] = 3 if variant == "3x3" else 4
        items = batch * groups * down
        launcher.launch("im2col_rows.cl", "im2col_rows", args, items, defines, variant, 1)


def _variant(
    op: Im2Col | DepthwiseIm2Col, image: tuple[int, int], output: tuple[int, int]
) -> tuple[str, dict[str, Any]]:
    height, width = op.kernel
    if height == width and height in _UNROLLED_SIZES[op.layout]:
        return f"{height}x{width}", {"SIZE": height}
    # In ceil mode the last window may hang over the edge though there is no padding.
    fits = all(
        (output[i] - 1) * op.stride[i] + span(op.kernel[i], op.dilation[i]) <= image[i]
        for i in range(2)
    )
    if op.layout == "NCHW" and fits and not any(op.pad):
        return "unpadded", {"UNPADDED": None}
    return "generic", {}


@cache
def _bits(value: int, dtype: DType) -> int:
    return int(bits_of(np.array(value, dtype.storage)))
