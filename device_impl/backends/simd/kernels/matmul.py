import math
from collections.abc import Sequence
from typing import Any

from kernelproof.activation import Activation
from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.matmul_scale import scaled_matmul
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    as_matrices,
    pieces,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.fp8 import FP8_TYPES
from kernelproof.ops.matmul import MatMul
from kernelproof.strides import broadcast_strides

PRODUCT_TYPES = [
    *c.FLOATS,
    "QASYMM8",
    "QASYMM8_SIGNED",
    "QSYMM8",
    "QSYMM8_PER_CHANNEL",
    *c.INTEGERS,
]
_ITEM_ROWS, _BLOCK_COLUMNS = 96, 128
_PRODUCTS_PER_STEP = 16


@kernel(
    MatMul,
    backend=c.LEVELS,
    dtypes=[*PRODUCT_TYPES, *FP8_TYPES],
    out_dtypes=[*c.FLOATS, "S32", "QASYMM8", "QASYMM8_SIGNED", "QSYMM8", *FP8_TYPES],
    per_channel=True,
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="propagate",
    rounding="even",
)
@packing_views
def simd_matmul(device: Device, op: MatMul, *tensors: DeviceTensor) -> None:
    *inputs, out = tensors
    if inputs[0].dtype.is_fp8 or inputs[0].dtype != out.dtype:
        scaled_matmul(simd_matmul, device, op, *tensors)
        return
    a, b, out = as_matrices(inputs[0], inputs[1], out)
    multiply(device, a, b, out, inputs, op.activation)


def multiply(
    device: Device,
    a: DeviceTensor,
    b: DeviceTensor,
    out: DeviceTensor,
    inputs: Sequence[DeviceTensor],
    activation: Activation | None,
    groups: int = 1,
) -> None:
    """a and b hold the values of the op's `inputs`, which give the quantization and the bias.

    With `groups`, each product along the last batch axis has channels of its own.
    """
    first, weights, *bias = inputs
    *batch, rows, columns = out.shape
    depth = a.shape[-1]
    quantized = out.dtype.is_quantized
    job = device.struct(
        *_matrix(a, first.scale, first.zero_point),
        *_matrix(b),
        *_matrix(out, out.scale, out.zero_point),
        *(_matrix(bias[0][None]) if bias else (None, 0, 0, 0, 0, 0)),
        *(rows, depth, columns, groups),
        *(c.channel_tables(device, weights, groups * columns) if quantized else (None, None)),
        *c.activation_fields(activation),
    )
    strides = [broadcast_strides(t.shape[:-2], t.strides[:-2], len(batch)) for t in (a, b, out)]
    items = math.prod(batch) * pieces(rows, _ITEM_ROWS) * pieces(columns, _BLOCK_COLUMNS)
    device.launch(
        "matmul.c",
        "matmul",
        args=[job, device.struct(*c.axes_fields(tuple(batch), *strides))],
        defines={"INTEGER": not out.dtype.is_float},
        variant="matmul_float" if out.dtype.is_float else "matmul_integer",
        **c.work(device, items, out.size * (1 + depth // _PRODUCTS_PER_STEP)),
    )


def _matrix(tensor: DeviceTensor, scale: float = 1, zero_point: int = 0) -> tuple[Any, ...]:
    row_stride, column_stride = tensor.strides[-2:]
    column_stride = column_stride if tensor.shape[-1] > 1 else 1
    return tensor, scale, zero_point, c.type_number(tensor), row_stride, column_stride
