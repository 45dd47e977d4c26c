from typing import Any

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.gles.kernels.launching import (
    ACTIVATION_DEFINES,
    FLOATS,
    GROUP_SIZE,
    grid_of,
    grid_over,
    per_word,
    tensor_defines,
)
from kernelproof.device_impl.backends.gles.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    activation_fields,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.pooling import Pooling
from kernelproof.ops.window import to_nchw

VARIANTS: dict[str, dict[str, Any]] = {
    "2": {"FIXED_SIZE": 2},
    "3": {"FIXED_SIZE": 3},
    "7": {"FIXED_SIZE": 7},
    "3_optimized": {"OPTIMIZED_3": 1},
    "n": {},
    "cooperative": {"COOPERATIVE": 1},
}
_OPTIMIZED_RUN = 4
_OPTIMIZED_WIDEST_STRIDE = 3
_MOST_CELLS_ALONE = 1024  # from here on, every member of a work group has a full pass of cells


def variant_of(op: Pooling, height: int, width: int) -> str:
    window = op.window(height, width)
    if window == (3, 3) and op.layout == "NCHW" and op.stride.width <= _OPTIMIZED_WIDEST_STRIDE:
        return "3_optimized"
    if window in ((2, 2), (3, 3), (7, 7)):
        return str(window.width)
    real_cells = min(window.height, height) * min(window.width, width)
    return "n" if real_cells <= _MOST_CELLS_ALONE else "cooperative"


@kernel(
    Pooling,
    backend="gles",
    dtypes=FLOATS,
    when={"indices": ANY, "activation": ANY},
    strided="any",
    empty=True,
    tile=_OPTIMIZED_RUN,
)
@packing_views
def gles_pooling(
    device: Device,
    op: Pooling,
    src: DeviceTensor,
    dst: DeviceTensor,
    indices: DeviceTensor | None = None,
) -> None:
    shape = to_nchw(src.shape, op.layout)
    variant = variant_of(op, *shape[2:])
    defines = {**tensor_defines(dst, rank=4), **ACTIVATION_DEFINES, op.kind.upper(): 1}
    pad = op.pad
    args = [
        *(dst, dst.shape, dst.strides, 0),
        *activation_fields(op.activation),
        *(src, shape, to_nchw(src.strides, op.layout), op.layout == "NHWC"),
        *(op.window(*shape[2:]), op.stride, (pad.top, pad.left), (pad.bottom, pad.right)),
        op.exclude_padding,
    ]
    if indices is not None:
        defines["INDICES"] = 1
        args += [indices, indices.strides]
    if variant == "cooperative":
        grid = grid_of(dst.size * GROUP_SIZE)
    else:
        grid = grid_over(dst.shape, _OPTIMIZED_RUN if variant == "3_optimized" else per_word(dst))
    defines |= VARIANTS[variant]
    device.launch("pooling.comp", args=args, grid=grid, defines=defines, variant=variant)
