import numpy as np

from kernelproof.dtypes import Array
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.ops.windows import as_nchw, windows
from kernelproof.tensors import Tensor, TensorSpec


def im2col(calc: Calculator, op: Im2Col, image: Tensor, output: TensorSpec) -> Expected:
    taps = patches(calc, op, image)
    batch, channels, *rest = taps.shape
    if op.layout == "NCHW":
        grouped = taps.reshape(batch, op.groups, channels // op.groups, *rest)
        rows = grouped.transpose(0, 1, 3, 4, 2, 5, 6)  # N, G, OH, OW, C / G, KH, KW
    else:
        rows = taps.transpose(0, 2, 3, 4, 5, 1)  # N, OH, OW, KH, KW, C
    return calc.copy(as_matrix(rows, op.bias, output), output.dtype)


def patches(calc: Calculator, op: Im2Col | DepthwiseIm2Col, image: Tensor) -> Array:
    """(N, C, OH, OW, KH, KW), with the padding's value outside the image."""
    nchw = as_nchw(image.array, op.layout)
    positions = op.output_extent(*nchw.shape[2:])
    fill = 0 if calc.arithmetic.quantized_pad == "code_0" else image.zero_point
    return windows(nchw, positions, op.kernel, op.stride, op.pad, op.dilation, fill)


def as_matrix(rows: Array, bias: bool, output: TensorSpec) -> Array:
    *outer, columns = output.shape
    matrix = rows.reshape(*outer, columns - bias)
    return np.concatenate([matrix, np.ones((*outer, 1), rows.dtype)], -1) if bias else matrix
