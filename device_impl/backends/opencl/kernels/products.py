"""The three steps of a matrix product, for matmul and convolution: pack, multiply, finish."""

import math
from typing import Any, NamedTuple

import numpy as np

from kernelproof.activation import Activation
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk, rows_struct
from kernelproof.device_impl.runtime.adapter_helpers import (
    activation_fields,
    merged,
    pieces,
    row_and_outer,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.parameters import NO_PAD
from kernelproof.strides import broadcast_strides, padded_layout
from kernelproof.tensors import Shape

DTYPES = (*host.FLOATS, "BF16", *host.QUANTIZED_8, "QSYMM8_PER_CHANNEL")

_PANEL_LINES = 8
_CPU_GROUP_SIZE = 16
# The defines of matmul_staged.cl.
_STAGED = {"DOWN": 16, "ACROSS": 8, "TILE_ROWS": 8, "TILE_VECTORS": 2, "STAGE_DEPTH": 16}


class Operand(NamedTuple):
    """A factor of `sum over depth of left[row, depth] * right[column, depth]`."""

    tensor: DeviceTensor
    """Its axes are those of the batch, one of rows or columns, and those of the depth."""
    zero_point: int | tuple[int, ...]
    depth_axes: int = 1
    channel_strides: Shape | None = None
    """If it is quantized per channel: how the channel changes along each axis."""

    @property
    def extents(self) -> tuple[Shape, int, int]:
        """The batch's shape, the number of lines (rows or columns) and the depth."""
        shape, line_axis = self.tensor.shape, -1 - self.depth_axes
        return shape[:line_axis], shape[line_axis], math.prod(shape[line_axis + 1 :])

    @property
    def term_type(self) -> DType:
        return DType.F32 if self.tensor.dtype.is_float else DType.S32


def multiply(device: Device, left: Operand, right: Operand) -> DeviceTensor:
    """The sums, in F32 or for quantized operands in S32, as (batch..., row, column)."""
    (left_batch, rows, _), (right_batch, columns, _) = left.extents, right.extents
    batch = np.broadcast_shapes(left_batch, right_batch)
    if host.on_gpu(device):
        a, b = _as_rows(device, left), _as_columns(device, right)
        sums = device.scratch((*batch, rows, b.shape[-1]), left.term_type)
        multiply_in_stages(device, a, b, sums)
    else:
        sums = _multiply_panels(device, left, right, batch)
    return sums[..., :rows, :columns]


def multiply_in_stages(device: Device, a: DeviceTensor, b: DeviceTensor, dst: DeviceTensor) -> None:
    """A GPU's product of matrices in F32 or S32 whose rows are contiguous."""
    tensors = a, b, dst
    launcher, lanes = host.Launcher(device, *tensors), host.lanes_for(device, dst.dtype)
    (*batch, height, width), depth = dst.shape, a.shape[-1]
    strides = [broadcast_strides(t.shape[:-2], t.strides[:-2], len(batch)) for t in tensors]
    outer, row_strides = merged(batch, *strides), [t.strides[-2] for t in tensors]
    blocks = (
        pieces(height, _STAGED["DOWN"] * _STAGED["TILE_ROWS"]),
        pieces(width, _STAGED["ACROSS"] * _STAGED["TILE_VECTORS"] * lanes),
    )
    args = [*tensors, rows_struct(launcher, outer), launcher.indices(*row_strides)]
    args += [height, width, depth, *map(launcher.axis, blocks)]
    steps = (*row_strides, *(step for axis in outer for step in axis.strides))
    defines = host.vector_defines(lanes, launcher.aligned(lanes, width, depth, *steps))
    defines |= {**_STAGED, "ELEMENT": "float" if dst.dtype.is_float else "int"}
    group_size = _STAGED["DOWN"] * _STAGED["ACROSS"]
    items = math.prod((*batch, *blocks, group_size))
    launcher.launch("matmul_staged.cl", "matmul_staged", args, items, defines, "tiled", group_size)


def _as_rows(device: Device, left: Operand) -> DeviceTensor:
    """As a matrix whose rows are contiguous. If it needs packing, it may gain rows of zeros."""
    src, (batch, lines, depth) = left.tensor, left.extents
    if src.dtype is DType.F32 and left.depth_axes == 1 and src.strides[-1] == 1:
        return src
    panels = pieces(lines, _PANEL_LINES)
    packed = device.scratch((*batch, panels, _PANEL_LINES, depth), left.term_type)
    _pack(device, left, packed.transpose(*range(len(batch)), -3, -1, -2))
    return packed.reshape(*batch, panels * _PANEL_LINES, depth)


def _as_columns(device: Device, right: Operand) -> DeviceTensor:
    """The same, with its lines as the columns."""
    src, (batch, lines, depth) = right.tensor, right.extents
    if src.dtype is DType.F32 and right.depth_axes == 1 and src.strides[-2] == 1:
        return src.transpose(*range(len(batch)), -1, -2)
    panels = pieces(lines, _PANEL_LINES)
    packed = device.scratch((*batch, depth, panels, _PANEL_LINES), right.term_type)
    _pack(device, right, packed.transpose(*range(len(batch)), -2, -3, -1))
    return packed.reshape(*batch, depth, panels * _PANEL_LINES)


def _multiply_panels(device: Device, left: Operand, right: Operand, batch: Shape) -> DeviceTensor:
    """A CPU's product, of whole tiles."""
    lanes = host.lanes_for(device, DType.F32)
    panels = _as_panels(device, left, _PANEL_LINES), _as_panels(device, right, 2 * lanes)
    down, across = (packed.shape[-3] for packed in panels)
    sums = device.scratch((*batch, down * _PANEL_LINES, across * 2 * lanes), left.term_type)

    launcher = host.Launcher(device, *panels, sums)
    strides = [broadcast_strides(p.shape[:-3], p.strides[:-3], len(batch)) for p in panels]
    groups = pieces(down, _CPU_GROUP_SIZE), across
    args = [*panels, sums, rows_struct(launcher, merged(batch, *strides, sums.strides[:-2]))]
    args += [down, panels[0].shape[-2], *map(launcher.axis, groups)]
    element = "float" if sums.dtype.is_float else "int"
    defines = {"ELEMENT": element, "LANES": lanes, "TILE_ROWS": _PANEL_LINES}
    items = math.prod((*batch, *groups, _CPU_GROUP_SIZE))
    launcher.launch("matmul.cl", "matmul", args, items, defines, "tiled", _CPU_GROUP_SIZE)
    return sums


def _as_panels(device: Device, operand: Operand, panel_lines: int) -> DeviceTensor:
    batch, lines, depth = operand.extents
    shape = (*batch, pieces(lines, panel_lines), depth, panel_lines)
    _pack(device, operand, packed := device.scratch(shape, operand.term_type))
    return packed


def _pack(device: Device, operand: Operand, packed: DeviceTensor) -> None:
    """`packed` has the axes (batch..., panel, depth, line in the panel), with any strides."""
    src, (batch, lines, depth) = operand.tensor, operand.extents
    line_axis, depths = len(batch), src.shape[len(batch) + 1 :]
    panels, _, panel_lines = packed.shape[-3:]
    launcher = host.Launcher(device, src, packed)
    zero_points = None
    if src.dtype.is_quantized:
        zero_points = device.tensor(np.array(operand.zero_point, np.int32))
    table_strides = operand.channel_strides or (0,) * len(src.shape)
    depth_strides = [step * packed.strides[-2] for step in padded_layout(depths, NO_PAD)[0]]
    packed_strides = (*packed.strides[:-3], 0, *depth_strides)
    axes = merged((*batch, 1, *depths), src.strides, table_strides, packed_strides)
    positions = math.prod(batch) * depth
    args: list[Any] = [src, zero_points, packed, rows_struct(launcher, axes)]
    args.append(
        launcher.indices(src.strides[line_axis], table_strides[line_axis], packed.strides[-1])
    )
    args += [lines, panel_lines, packed.strides[-3], launcher.axis(positions), positions * panels]
    defines = {**host.type_defines(src.dtype), "LANES": 1}
    launcher.launch("matmul_pack.cl", "pack", args, positions * panels, defines, "pack")


def finish(
    device: Device,
    activation: Activation | None,
    inputs: tuple[DeviceTensor, ...],
    sums: DeviceTensor,
    dst: DeviceTensor,
    channels: Shape,
) -> None:
    """Store sums of `dst`'s shape. `channels` says how the bias's index changes along each axis."""
    data, weights, *bias = inputs
    launcher = host.Launcher(device, sums, dst)
    lanes = host.lanes_for(device, DType.F32)
    walk = Walk(launcher, lanes, *row_and_outer(dst.shape, sums.strides, channels, dst.strides))
    args: list[Any] = [sums, bias[0] if bias else None]
    if dst.dtype.is_quantized:
        count = 1 + sum((n - 1) * step for n, step in zip(dst.shape, channels, strict=True))
        scales = np.full(count, np.multiply(data.scale, weights.scale), np.float32)
        args.append(device.tensor(scales))
    args += [dst, host.packed(*host.quantization(dst))]
    args += [host.packed(*activation_fields(activation)), walk.struct]
    defines = {**host.type_defines(dst.dtype), **walk.defines}
    launcher.launch("matmul_finish.cl", "finish", args, walk.items, defines, "finish")
