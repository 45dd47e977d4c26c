"""What the built-in adapters of `Reduce` work out in the same way."""

from typing import Any, NamedTuple

from kernelproof.constraints import ANY
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.ops.reduce import Reduce
from kernelproof.tensors import Shape

DECLARED: dict[str, Any] = {
    "dtypes": ["F32", "F16", "BF16"],
    "when": {"index_type": ANY},
    "where": lambda op, x, out: not op.gives_indices or x.shape[op.axis] < 2**31,  # 32-bit lanes
    "strided": "any",
    "empty": True,
    "nan": "propagate",
    "ties": "first",
}


class Lines(NamedTuple):
    """The input as lines of one length, each of which gives one element of the output."""

    length: int
    stride: int
    shape: Shape
    src_strides: Shape
    dst_strides: Shape

    @classmethod
    def of(cls, op: Reduce, src: DeviceTensor, dst: DeviceTensor) -> "Lines":
        axis = op.axis % len(src.shape)
        shape, strides, kept = (
            (*s[:axis], *s[axis + 1 :]) for s in (src.shape, src.strides, dst.strides)
        )
        dst_strides = kept if op.keepdims else dst.strides
        return cls(src.shape[axis], src.strides[axis], shape, strides, dst_strides)

    @property
    def are_contiguous(self) -> bool:
        return self.stride == 1 and self.length > 1


def reduction_fields(op: Reduce, lines: Lines, dst: DeviceTensor) -> tuple[int, int, float, float]:
    """The kernels' `reduction`: whether it sums, the size of an index, a sign and a divisor."""
    index_bytes = dst.dtype.itemsize if op.gives_indices else 0
    sign = -1.0 if op.kind.endswith("min") else 1.0
    divisor = float(lines.length) if op.kind == "mean" else 1.0
    return int(op.kind in ("sum", "mean")), index_bytes, sign, divisor
