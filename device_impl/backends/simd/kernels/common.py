"""What the adapters share: the C headers' enums and structs, as launch arguments."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from kernelproof.activation import Activation
from kernelproof.device_impl.runtime.adapter_helpers import row_and_outer
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType, as_dtype
from kernelproof.parameters import Pad, Pair
from kernelproof.tensors import Shape

LEVELS = ["simd:avx2", "simd:avx512", "simd:neon", "simd:sve", "simd:rvv"]
FLOATS = ["F32", "F16", "BF16"]
QUANTIZED = ["QASYMM8", "QASYMM8_SIGNED", "QSYMM8", "QASYMM16", "QSYMM16"]
INTEGERS = ["U8", "S8", "U16", "S16", "U32", "S32"]
STREAMED = "+streamed"  # added to a variant's name

TYPES = ("F32", "F16", "BF16", "U8", "S8", "U16", "S16", "S32", "U32")  # enum type
_ACTIVATIONS = (  # enum activation_name
    *("identity", "clamp", "linear", "leaky_relu", "abs", "square", "sqrt", "logistic", "tanh"),
    *("soft_relu", "elu", "hard_swish", "gelu", "swish"),
)
_OPERANDS = 3
_STREAMED_BYTES = 1 << 20
_STEPS_PER_THREAD = 1 << 18  # on less, waking a thread takes longer than it saves


@cache
def type_name(dtype: DType) -> str:
    """The `enum type` of the stored values."""
    return as_dtype(dtype.storage).value


def type_number(tensor: DeviceTensor) -> int:
    return TYPES.index(type_name(tensor.dtype))


def tensor_fields(tensor: DeviceTensor) -> tuple[Any, ...]:
    """A `struct tensor`."""
    return tensor, tensor.scale, tensor.zero_point


def channel_tables(device: Device, tensor: DeviceTensor, channels: int) -> list[DeviceTensor]:
    """A scale and a zero point for each channel, whether or not they differ."""
    scales = np.full(channels, tensor.scale, np.float32)
    return [device.tensor(scales), device.tensor(np.full(channels, tensor.zero_point, np.int32))]


def activation_fields(activation: Activation | None) -> tuple[int, float, float]:
    """A `struct activation`."""
    if activation is None:
        return 0, 0, 0
    name, a, b = activation.name, activation.a, activation.b
    if name in ("relu", "bounded_relu", "lu_bounded_relu"):
        return _ACTIVATIONS.index("clamp"), math.inf if name == "relu" else a, b
    return _ACTIVATIONS.index(name), a, b


def is_worth_streaming(out: DeviceTensor) -> bool:
    """Whether an output is dense, and too large for a core's own caches."""
    return out.host.nbytes >= _STREAMED_BYTES and out.host.flags.c_contiguous


def work(device: Device, items: int, steps: int) -> dict[str, Any]:
    """The last arguments of a launch whose work items take so many steps in all."""
    fewest_per_thread = max(1, items * _STEPS_PER_THREAD // max(steps, 1))
    # Most loops here are short, and the set-up of an unrolled one costs more than it saves.
    options = ["-fno-unroll-loops"]
    if bits := device.info.vector_bits:  # C's operators work only on vectors of a known length
        options.append(f"-m{'rvv' if 'rvv' in device.info.features else 'sve'}-vector-bits={bits}")
    return {"grid": items, "local": fewest_per_thread, "options": options}


@lru_cache(maxsize=64)
def axes_fields(shape: Shape, *strides: Shape) -> tuple[int, ...]:
    """An array of `struct axis`, from the inside out."""
    row, outer = row_and_outer(shape, *strides)
    unused = (0,) * (_OPERANDS - len(strides))
    return tuple(field for extent, steps in (row, *outer) for field in (extent, *steps, *unused))


def slide_fields(
    size: Sequence[int],
    positions: Sequence[int],
    kernel: Pair,
    stride: Pair,
    pad: Pad,
    dilation: Pair,
) -> tuple[int, ...]:
    """Two of `struct slide`: down the image, then across it."""
    down = size[0], positions[0], kernel.height, stride.height, dilation.height, pad.top, pad.bottom
    across = size[1], positions[1], kernel.width, stride.width, dilation.width, pad.left, pad.right
    return (*down, *across)
