"""Products of FP8 matrices, and those of integer codes whose output is a float or S32.

The codes are widened, multiplied as plain F32 or S32 matrices, and then scaled.
"""

from collections.abc import Callable

import numpy as np

from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.quantize import fp8_fields, stored_as, widened
from kernelproof.device_impl.runtime.adapter_helpers import (
    Axis,
    as_matrices,
    channel_strides,
    merged,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.matmul import MatMul


def scaled_matmul(
    plain_matmul: Callable[..., None], device: Device, op: MatMul, *tensors: DeviceTensor
) -> None:
    a, b, *bias, out = tensors
    if not out.size:
        return
    factors = widened(device, a), widened(device, b)
    sums = device.scratch(out.shape, factors[0].dtype)
    plain_matmul(device, MatMul(), *factors, sums)

    sums, matrices = (as_matrices(*factors, result)[2] for result in (sums, out))
    *outer, columns = matrices.shape
    job = device.struct(
        *(sums, 1.0, 0, bias[0] if bias else None, 1.0, 0, out, out.scale, 0),
        *(stored_as(sums), stored_as(bias[0]) if bias else 0, stored_as(out)),
        *fp8_fields(out.dtype, op.saturate),
        *(device.tensor(np.array(factor.scale, np.float32)) for factor in (a, b)),
        *(int(b.channel_axis is not None), columns, *c.activation_fields(op.activation)),
    )
    per_row = channel_strides(len(outer), None if a.channel_axis is None else len(outer) - 1)
    axes = merged(outer, sums.strides[:-1], matrices.strides[:-1], per_row) or [Axis(1, (0, 0, 0))]
    device.launch(
        "matmul_scale.c",
        "scale",
        args=[job, device.struct(*(field for n, strides in axes for field in (n, *strides)))],
        variant="scale",
        **c.work(device, out.size // columns, out.size),
    )
