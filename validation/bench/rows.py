"""What is timed: the standard rows, sized for a device's cache."""

import math
from functools import cache

import attrs

from kernelproof.case import Case

_TWO_SCALES = "dtype=QASYMM8 scale=0.037+0.043 zero_point=117+135 out_zero_point=122"
_STANDARD = {
    "add_f32": "elementwise shape={N}x256x56x56+{N}x256x56x56 dtype=F32 kind=add",
    "add_relu_f16": "elementwise shape={N}x56x56x256+256 dtype=F16 kind=add activation=relu",
    "add_qasymm8": (
        "elementwise shape={N}x56x56x256+{N}x56x56x256 kind=add out_scale=0.061 " + _TWO_SCALES
    ),
    "max_pool_f32_nchw": "pooling shape={N}x64x112x112 dtype=F32 kind=max kernel=3 stride=2 pad=1",
    "max_pool_qasymm8_nhwc": (
        "pooling shape={N}x112x112x64 dtype=QASYMM8 kind=max kernel=3 stride=2 pad=1 layout=NHWC"
    ),
    "avg_pool_f32_nchw": (
        "pooling shape={N}x192x35x35 dtype=F32 kind=avg kernel=3 pad=1 exclude_padding=true"
    ),
    "global_avg_pool_f16_nhwc": "pooling shape={N}x7x7x2048 dtype=F16 kind=avg layout=NHWC",
    "im2col_f32_nchw": "im2col shape={N}x64x56x56 dtype=F32 kernel=3 pad=1",
    "im2col_qasymm8_nhwc": "im2col shape={N}x56x56x64 dtype=QASYMM8 kernel=3 pad=1 layout=NHWC",
    "depthwise_im2col_f32": (
        "depthwise_im2col shape={N}x32x112x112 dtype=F32 kernel=3 stride=2 pad=1"
    ),
    "concatenate_f32": "concatenate shape={N}x64x56x37+{N}x64x56x75 dtype=F32",
    "concatenate_qasymm8": (
        "concatenate shape={N}x28x28x96+{N}x28x28x160 out_scale=0.047 " + _TWO_SCALES
    ),
    "matmul_f32": "matmul shape=1024x1024+1024x1024 dtype=F32",
}
MEMORY_BOUND = tuple(name for name, template in _STANDARD.items() if "{N}" in template)


@attrs.frozen
class Row:
    name: str
    case: Case
    standard: bool = False


@cache
def standard_rows(least_bytes: int) -> list[Row]:
    """Each with the least batch that moves this many bytes."""
    return [Row(name, sized(template, least_bytes), True) for name, template in _STANDARD.items()]


def sized(template: str, least_bytes: int) -> Case:
    one, two = (bytes_moved(Case.parse(template.format(N=n))) for n in (1, 2))
    further = max(0, math.ceil((least_bytes - one) / (two - one))) if two > one else 0
    return Case.parse(template.format(N=1 + further))


def bytes_moved(case: Case) -> int:
    """Each input read once and each output written once."""
    return sum(spec.nbytes for spec in case.tensors)


def operations(case: Case) -> int | None:
    """Multiplications and additions, for the ops that these bind rather than memory."""
    return case.op.operation_count(*case.tensors)
