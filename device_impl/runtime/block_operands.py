"""What the built-in kernels for block types work out in the same way on every backend."""

from typing import NamedTuple

from kernelproof.activation import Activation
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.device_tensors import BlockTensor
from kernelproof.dtypes import BLOCK, DType
from kernelproof.strides import broadcast_strides
from kernelproof.tensors import Shape

TYPES = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "MXFP4")
"""In the order in which the kernels number them."""


def as_bytes(*tensors: DeviceTensor) -> list[DeviceTensor]:
    """Those of a block type become their bytes, which can be copied and indexed as any tensor."""
    return [tensor.bytes if isinstance(tensor, BlockTensor) else tensor for tensor in tensors]


class Factors(NamedTuple):
    """What the bytes of a product's factors no longer tell."""

    activation: Activation | None
    a_type: DType
    b_type: DType
    blocks: int
    """In one sum."""

    @staticmethod
    def of(activation: Activation | None, a: DeviceTensor, b: DeviceTensor) -> "Factors":
        return Factors(activation, a.dtype, b.dtype, a.shape[-1] // BLOCK)


class Product(NamedTuple):
    """The tensors of `out = a @ b`, with b as rows of bytes and each with two axes at least."""

    a: DeviceTensor
    b: DeviceTensor
    out: DeviceTensor

    @staticmethod
    def of(a: DeviceTensor, b: DeviceTensor, out: DeviceTensor) -> "Product":
        if len(b.shape) == 1:
            b, out = b[None], out[..., None]
        if len(a.shape) == 1:
            a, out = a[None], out[..., None, :]
        return Product(a, b, out)

    @property
    def batch_strides(self) -> list[Shape]:
        rank = len(self.out.shape) - 2
        return [broadcast_strides(t.shape[:-2], t.strides[:-2], rank) for t in self]
