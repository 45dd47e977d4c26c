"""Launches the im2col kernels, which also serve depthwise im2col and convolution."""

from typing import Any, NamedTuple

from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    pieces,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import stored_bits
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import span, to_nchw

DTYPES = (*host.FLOATS, "BF16", *host.QUANTIZED_8)

_UNROLLED_SIZES = {"NCHW": (1, 3, 5, 11), "NHWC": (3, 9)}
_NHWC_BATCH = 2  # the windows of a GPU's work item
_SINGLE_PATCHES = {"3x3": 9, "5x5": 25}  # the columns of a depthwise matrix


class _Tile(NamedTuple):
    """The defines of im2col_tiles.cl."""

    TILE_ROWS: int
    SPANS: int
    SPAN: int
    CONTIGUOUS: bool = False


@kernel(Im2Col, backend="opencl", dtypes=DTYPES, strided="any", empty=True)
@packing_views
def opencl_im2col(device: Device, op: Im2Col, src: DeviceTensor, dst: DeviceTensor) -> None:
    write_patches(device, op, src, dst if op.groups > 1 else dst[:, None])


@kernel(DepthwiseIm2Col, backend="opencl", dtypes=DTYPES, strided="any", empty=True)
@packing_views
def opencl_depthwise_im2col(
    device: Device, op: DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    """This is im2col with a group for each output plane."""
    write_patches(device, op, src, dst)


def write_patches(
    device: Device, op: Im2Col | DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    """`dst` has four axes: image, group, position and tap."""
    if not dst.size:
        return
    launcher = host.Launcher(device, src, dst)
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
    args += [stored_bits(src.zero_point, src.dtype), stored_bits(1, src.dtype)]
    variant, defines = _variant(op, (height, width), (down, across))
    defines |= host.bits_defines(src.dtype)

    if op.layout == "NHWC":
        entry, variant, group_size = "im2col_nhwc", f"nhwc_{variant}", launcher.group_size
        lanes = host.lanes_for(device, src.dtype)
        aligned = launcher.aligned(lanes, channels, *src.strides[:3], *dst.strides[:3])
        runs = pieces(max(channels, 1), launcher.run(lanes))
        items = batch * positions * runs
        defines |= {**host.vector_defines(lanes, aligned), "RUN": launcher.run(lanes)}
        if launcher.on_gpu:
            strips, defines["BATCH"] = pieces(down, _NHWC_BATCH), _NHWC_BATCH
            items = batch * strips * across * op.kernel.height * op.kernel.width * runs
            args.append(launcher.axis(strips))
        args += [launcher.axis(runs), items]
    # A 1x1 window makes im2col a transposition, for which a CPU too is better off with tiles.
    elif launcher.on_gpu or variant == "1x1":
        entry, group_size = "im2col_tiles", launcher.group_size
        tile = _tile(launcher, variant, dst)
        tiles = pieces(positions, tile.TILE_ROWS), pieces(columns, tile.SPANS * tile.SPAN)
        items = batch * groups * tiles[0] * tiles[1] * group_size
        defines |= {**tile._asdict(), "LANES": 1, "GROUP_SIZE": group_size}
        args += map(launcher.axis, tiles)
    else:
        entry, group_size = "im2col_rows", 1
        items = batch * groups * down
        defines["LANES"] = 3 if variant == "3x3" else 4
    launcher.launch(f"{entry}.cl", entry, args, items, defines, variant, group_size)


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


def _tile(launcher: host.Launcher, variant: str, dst: DeviceTensor) -> _Tile:
    positions, columns = dst.shape[2:]
    if columns == _SINGLE_PATCHES.get(variant):
        lanes = host.lanes_for(launcher.device, dst.dtype)
        aligned = launcher.aligned(lanes, positions * columns, *dst.strides[:2])
        contiguous = aligned and dst.strides[2] == columns
        return _Tile(launcher.group_size, SPANS=1, SPAN=columns, CONTIGUOUS=contiguous)
    return _Tile(TILE_ROWS=32, SPANS=8, SPAN=9 if variant == "3x3" else 8)
