"""What the built-in adapters of `Reduce` work out in the same way."""

from typing import NamedTuple

from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.tensors import Shape


class Lines(NamedTuple):
    """The input as lines of one length, each of which gives one element of the output."""

    length: int
    stride: int
    shape: Shape
    src_strides: Shape
    dst_strides: Shape

    @classmethod
    def of(cls, axis: int, src: DeviceTensor, dst: DeviceTensor) -> "Lines":
        axis %= len(src.shape)
        shape, strides, kept = (
            (*s[:axis], *s[axis + 1 :]) for s in (src.shape, src.strides, dst.strides)
        )
        dst_strides = kept if len(dst.shape) == len(src.shape) else dst.strides
        return cls(src.shape[axis], src.strides[axis], shape, strides, dst_strides)

    @property
    def are_contiguous(self) -> bool:
        return self.stride == 1 and self.length > 1


def reduction_fields(kind: str, lines: Lines, dst: DeviceTensor) -> tuple[int, int, float, float]:
    """The kernels' `reduction`: whether it sums, the size of an index, a sign and a divisor."""
    index_bytes = dst.dtype.itemsize if kind.startswith("arg") else 0
    sign = -1.0 if kind.endswith("min") else 1.0
    divisor = float(lines.length) if kind == "mean" else 1.0
    return int(kind in ("sum", "mean")), index_bytes, sign, divisor
