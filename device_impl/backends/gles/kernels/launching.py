"""What the built-in adapters share: the host's side of tensors.glsl and activation.glsl."""

import math
from collections.abc import Sequence
from typing import Any

from kernelproof.activation import ACTIVATIONS
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.dtypes import DType

FLOATS = (DType.F32, DType.F16)
GROUP_SIZE = 64
_GROUPS_ON_AN_AXIS = 65535  # the most that every device takes


def tensor_defines(tensor: DeviceTensor, rank: int) -> dict[str, Any]:
    return {"RANK": rank, "GROUP_SIZE": GROUP_SIZE, "PER_WORD": per_word(tensor)}


def per_word(tensor: DeviceTensor) -> int:
    """How many elements share a 32-bit word."""
    return 4 // tensor.dtype.itemsize


def grid_of(invocations: int) -> tuple[int, int]:
    """A grid of at least this many invocations, folded into rows where one would be too long."""
    rows = max(1, math.ceil(invocations / (GROUP_SIZE * _GROUPS_ON_AN_AXIS)))
    return math.ceil(invocations / rows), rows


def grid_over(shape: Sequence[int], run: int) -> tuple[int, int]:
    """One invocation for every `run` neighbours along the innermost axis."""
    return grid_of(math.prod(shape[:-1]) * math.ceil(shape[-1] / run))


def widened(values: Sequence[int], rank: int, fill: int) -> tuple[int, ...]:
    """A shape or strides with outer axes added."""
    return (fill,) * (rank - len(values)) + tuple(values)


ACTIVATION_DEFINES = {name.upper(): code for code, name in enumerate(ACTIVATIONS)}
