"""Gives a tensor of a block type the axis along which an op has that input's blocks."""

import attrs

from kernelproof.dtypes import BLOCK
from kernelproof.errors import InvalidConfiguration, require
from kernelproof.op import Op, signature_of
from kernelproof.tensors import Tensor, TensorSpec


def with_blocks_placed(op: Op, index: int, tensor: Tensor) -> Tensor:
    """An input whose rows of blocks lie along the axis on which the op has its blocks."""
    if not tensor.dtype.is_block:
        return tensor
    spec = attrs.evolve(tensor.spec, block_axis=_block_axis(op, index, tensor.spec))
    return Tensor.of(tensor.array, spec.holding(tensor.array.shape))


def with_block_axis(op: Op, index: int, spec: TensorSpec) -> TensorSpec:
    """An input's description, whose shape is already the one that the op sees."""
    if not spec.dtype.is_block:
        return spec
    axis = _block_axis(op, index, spec)
    rule = f"{spec.dtype} holds whole blocks, so their axis is a multiple of {BLOCK}"
    require(spec.shape[axis] % BLOCK == 0, rule, shape=spec.shape, axis=axis % len(spec.shape))
    return attrs.evolve(spec, block_axis=axis)


def _block_axis(op: Op, index: int, spec: TensorSpec) -> int:
    signature = signature_of(op)
    if not (signature and spec.dtype in op.extra_types):
        raise InvalidConfiguration(f"{op.name} does not take {spec.dtype}")
    return signature.block_axis(op, index, len(spec.shape))
