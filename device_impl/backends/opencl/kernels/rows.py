"""The host's side of rows.h and walk.h: merges the axes of three tensors into as few as will do."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelproof.device_impl.backends.opencl.kernels.host import Launcher, pieces
from kernelproof.tensors import MAX_RANK, Shape

_OUTER_AXES = MAX_RANK - 1
_UNUSED_AXIS = (0,) * 6


class Axis(NamedTuple):
    extent: int
    strides: Shape
    """One for each tensor."""


def channel_strides(rank: int, channel_axis: int | None) -> Shape:
    """The strides of a table with one entry for each channel, or with one for all."""
    return tuple(int(axis == channel_axis) for axis in range(rank))


def merged(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    """The axes from the inside out, joined wherever every tensor runs on from one to the next."""
    axes: list[Axis] = []
    for extent, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if extent == 1:
            continue
        if axes and steps == [axes[-1].extent * step for step in axes[-1].strides]:
            axes[-1] = Axis(axes[-1].extent * extent, axes[-1].strides)
        else:
            axes.append(Axis(extent, tuple(steps)))
    return axes


def row_and_outer(shape: Sequence[int], *strides: Sequence[int]) -> tuple[Axis, list[Axis]]:
    """The longest row along which each tensor is contiguous or repeated, and the other axes."""
    axes = merged(shape, *strides)
    if axes and max(axes[0].strides) == 1:
        return axes[0], axes[1:]
    return Axis(1, (1,) * len(strides)), axes


def rows_struct(launcher: Launcher, outer: Sequence[Axis]) -> np.void:
    return launcher.indices(*_rows_fields(launcher, outer))


def _rows_fields(launcher: Launcher, outer: Sequence[Axis]) -> list[int]:
    fields = [len(outer)]
    for extent, strides in outer:
        fields += (*launcher.axis_fields(extent), *strides)
    return [*fields, *_UNUSED_AXIS * (_OUTER_AXES - len(outer))]


class Walk:
    """Rows cut into the runs of walk.h. The row's strides are the steps along it."""

    def __init__(self, launcher: Launcher, lanes: int, row: Axis, outer: Sequence[Axis]) -> None:
        run = launcher.run(lanes)
        runs = pieces(row.extent, run)
        self.items = math.prod(axis.extent for axis in outer) * runs
        self.struct = launcher.indices(
            *_rows_fields(launcher, outer),
            *(*row.strides, row.extent, *launcher.axis_fields(runs), self.items),
        )
        self.defines = {"LANES": lanes, "RUN": run}
