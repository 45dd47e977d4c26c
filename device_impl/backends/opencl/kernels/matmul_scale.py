"""Products of FP8 matrices, and those of integer codes whose output is a float or S32."""

import math

import numpy as np

from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.conversion import convert
from kernelproof.device_impl.backends.opencl.kernels.products import Operand, multiply
from kernelproof.device_impl.backends.opencl.kernels.rows import rows_struct
from kernelproof.device_impl.runtime.adapter_helpers import (
    activation_fields,
    as_matrices,
    channel_strides,
    merged,
    pieces,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.ops.matmul import MatMul


def scaled_matmul(device: Device, op: MatMul, *tensors: DeviceTensor) -> None:
    a, b, *bias, out = tensors
    left, right, dst = as_matrices(a, b, out)
    columns = right.transpose(*range(len(right.shape) - 2), -1, -2)
    sums = multiply(device, _lines(left, a), _lines(columns, b))
    if bias and bias[0].dtype.itemsize < DType.F32.itemsize:
        convert(device, bias[0], wide := device.scratch(bias[0].shape, DType.F32))
        bias = [wide]
    if dst.dtype.itemsize == DType.F32.itemsize:
        _scale(device, op, (a, b, *bias), sums, dst)
    else:  # the conversions have builds already
        reals = device.scratch(dst.shape, DType.F32)
        _scale(device, op, (a, b, *bias), sums, reals)
        convert(device, reals, dst.quantized_as(out), op.saturate)


def _lines(matrices: DeviceTensor, quantized: DeviceTensor) -> Operand:
    rank = len(matrices.shape)
    per_line = None if quantized.channel_axis is None else channel_strides(rank, rank - 2)
    return Operand(matrices, quantized.zero_point, 1, per_line)


def _scale(
    device: Device,
    op: MatMul,
    inputs: tuple[DeviceTensor, ...],
    sums: DeviceTensor,
    dst: DeviceTensor,
) -> None:
    a, b, *bias = inputs
    *outer, columns = dst.shape
    launcher, lanes = host.Launcher(device, sums, dst), host.lanes_for(device, DType.F32)
    scales = [
        device.tensor(np.array(factor.scale, np.float32)) if dst.dtype.is_float else None
        for factor in (a, b)
    ]
    per_row = channel_strides(len(outer), None if a.channel_axis is None else len(outer) - 1)
    layout = rows_struct(launcher, merged(outer, sums.strides[:-1], per_row, dst.strides[:-1]))
    vectors = pieces(columns, lanes)
    items = math.prod(outer) * vectors
    args = [
        *(sums, int(sums.dtype.is_float), *scales, int(b.channel_axis is not None)),
        *(bias[0] if bias else None, dst, host.packed(*activation_fields(op.activation))),
        *(layout, launcher.axis(vectors), columns, items),
    ]
    defines = {"ELEMENT": "uint", "LANES": lanes}
    launcher.launch("matmul_scale.cl", "scale", args, items, defines, "scale")
