"""The host's side of rows.h and walk.h: the structs with which a kernel walks three tensors."""

import math
from collections.abc import Sequence

import numpy as np

from kernelproof.device_impl.backends.opencl.kernels.host import Launcher
from kernelproof.device_impl.runtime.adapter_helpers import (
    Axis,
    pieces,
)
from kernelproof.tensors import MAX_RANK

_OUTER_AXES = MAX_RANK - 1
_UNUSED_AXIS = (0,) * 6
_LEAST_STRETCH = 8  # vectors; a GPU writes shorter stretches of memory at half the speed


def rows_struct(launcher: Launcher, outer: Sequence[Axis]) -> np.void:
    return launcher.indices(*_rows_fields(launcher, outer))


def _rows_fields(launcher: Launcher, outer: Sequence[Axis]) -> list[int]:
    fields = [len(outer)]
    for extent, strides in outer:
        fields += (*launcher.axis_fields(extent), *strides)
    return [*fields, *_UNUSED_AXIS * (_OUTER_AXES - len(outer))]


class Walk:
    """Rows cut into the runs of walk.h. The row's strides are the steps along it."""

    def __init__(
        self, launcher: Launcher, lanes: int, row: Axis, outer: Sequence[Axis], batch: int = 1
    ) -> None:
        run = launcher.run(lanes)
        if not launcher.on_gpu or row.extent < batch * _LEAST_STRETCH * lanes:
            batch = 1
        runs = pieces(row.extent, run * batch)
        self.items = math.prod(axis.extent for axis in outer) * runs
        self.struct = launcher.indices(
            *_rows_fields(launcher, outer),
            *(*row.strides, row.extent, *launcher.axis_fields(runs), self.items),
        )
        self.defines = {"LANES": lanes, "RUN": run, "BATCH": batch}
