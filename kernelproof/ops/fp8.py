"""What the ops that take FP8 tensors share."""

from typing import Any

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.parameters import flag

FP8_TYPES = tuple(dtype for dtype in DType if dtype.is_fp8)


def as_saturate(value: Any) -> bool:
    return flag("saturate", value)


def check_saturate(saturate: bool, output: DType) -> None:
    require(saturate or output.is_fp8, "saturate=False needs an FP8 output", output=output)


def is_plain_float(dtype: DType) -> bool:
    """Whether the stored values are the real ones, which those of an FP8 tensor are not."""
    return dtype.is_float and not dtype.is_quantized
