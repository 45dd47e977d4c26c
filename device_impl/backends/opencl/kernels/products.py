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

_TILE_ROWS = 8
_STAGE_DEPTH = 8
_GPU_BLOCK, _CPU_BLOCK = (16, 8), (16, 1)  # the tiles of a work group, down and across


class Operand(NamedTuple):
    """A factor of `sum over depth of left[row, depth] * right[column, depth]`."""

    tensor: DeviceTensor
    """Its axes are those of the batch, one of rows or columns, and those of the depth."""
    zero_point: int | tuple[int, ...]
    depth_axes: int = 1
    channel_strides: Shape | None = None
    """If it is quantized per channel: how the channel changes along each axis."""


def multiply(device: Device, left: Operand, right: Operand) -> DeviceTensor:
    """The sums, in F32 or for quantized operands in S32, as (batch..., row, column)."""
    lanes = host.lanes_for(device, DType.F32)
    panels = _packed(device, left, _TILE_ROWS), _packed(device, right, 2 * lanes)
    batch = np.broadcast_shapes(*(packed.shape[:-3] for packed in panels))
    down, across = (packed.shape[-3] for packed in panels)
    sums = device.scratch((*batch, down * _TILE_ROWS, across * 2 * lanes), panels[0].dtype)

    launcher = host.Launcher(device, *panels, sums)
    strides = [broadcast_strides(p.shape[:-3], p.strides[:-3], len(batch)) for p in panels]
    block = _GPU_BLOCK if launcher.on_gpu else _CPU_BLOCK
    blocks = pieces(down, block[0]), pieces(across, block[1])
    args = [*panels, sums, rows_struct(launcher, merged(batch, *strides, sums.strides[:-2]))]
    args += [down, across, panels[0].shape[-2], *map(launcher.axis, blocks)]
    defines = host.vector_defines(lanes, aligned=launcher.on_gpu)
    defines |= {"ELEMENT": "float" if sums.dtype.is_float else "int", "TILE_ROWS": _TILE_ROWS}
    defines |= {"BLOCK_DOWN": block[0], "BLOCK_ACROSS": block[1]}
    if launcher.on_gpu:
        defines["STAGE_DEPTH"] = _STAGE_DEPTH
    items = math.prod((*batch, *blocks, *block))
    launcher.launch("matmul.cl", "matmul", args, items, defines, "tiled", math.prod(block))
    rows, columns = (side.tensor.shape[-1 - side.depth_axes] for side in (left, right))
    return sums[..., :rows, :columns]


def _packed(device: Device, operand: Operand, panel_lines: int) -> DeviceTensor:
    """The operand as (batch..., panel, depth, line in the panel)."""
    src = operand.tensor
    line_axis = len(src.shape) - 1 - operand.depth_axes
    batch, lines, depths = src.shape[:line_axis], src.shape[line_axis], src.shape[line_axis + 1 :]
    panels, depth = pieces(lines, panel_lines), math.prod(depths)
    dtype = DType.F32 if src.dtype.is_float else DType.S32
    packed = device.scratch((*batch, panels, depth, panel_lines), dtype)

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
    args.append(launcher.indices(src.strides[line_axis], table_strides[line_axis], 0))
    args += [lines, panel_lines, packed.strides[-3], launcher.axis(positions), positions * panels]
    defines = {**host.type_defines(src.dtype), "LANES": 1}
    launcher.launch("matmul_pack.cl", "pack", args, positions * panels, defines, "pack")
    return packed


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
