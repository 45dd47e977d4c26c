"""What the built-in adapters share: the host's side of the headers."""

import struct
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import DType
from kernelproof.ops.window import to_nchw
from kernelproof.parameters import UNIT, Pad, Pair

FLOATS = (DType.F32, DType.F16)
_PER_TENSOR = [dtype for dtype in DType if dtype.is_quantized and not dtype.is_per_channel]
QUANTIZED_8 = tuple(t for t in _PER_TENSOR if t.itemsize == 1 and not t.is_symmetric)
QUANTIZED_16 = tuple(t for t in _PER_TENSOR if t.itemsize == 2)
INTEGERS = tuple(t for t in DType if t.is_integer and t.itemsize <= 4)

_FOLDER = Path(__file__).parent  # so that an adapter in another folder can call these
_GPU_VECTOR_BYTES = 16  # the most that a GPU's work item moves in one access
_CPU_LANES = 16  # the widest vector of OpenCL C
_CPU_RUN = 512  # elements: enough to make up for finding where they start
_GPU_GROUP_SIZE, _CPU_GROUP_SIZE = 128, 64
_LARGEST_FOR_INT = 1 << 30  # leaves room for rounding up and for padding
_C_TYPES = {1: "char", 2: "short", 4: "int", 8: "long"}


def on_gpu(device: Device) -> bool:
    """A simulator too gets the GPU's form of a kernel, where races and misalignment could hide."""
    return device.info.is_gpu or device.info.emulated


def lanes_for(device: Device, dtype: DType) -> int:
    return _GPU_VECTOR_BYTES // dtype.itemsize if on_gpu(device) else _CPU_LANES


class Launcher:
    """Launches kernels on some tensors, in the form that suits the device and their sizes."""

    def __init__(self, device: Device, *tensors: DeviceTensor) -> None:
        self.device = device
        self.on_gpu = on_gpu(device)
        self.group_size = _GPU_GROUP_SIZE if self.on_gpu else _CPU_GROUP_SIZE
        largest = max(tensor.allocation.memory.size for tensor in tensors)
        self._index_bytes = 4 if largest <= _LARGEST_FOR_INT else 8

    def run(self, lanes: int) -> int:
        """How many elements of a row one work item takes."""
        return lanes if self.on_gpu else _CPU_RUN

    def line_defines(self, batch: int = 2) -> dict[str, int]:
        """For lines.h. On a CPU one work item takes a whole line, a vector at a time."""
        if not self.on_gpu:
            return {"GROUP_SIZE": 1, "BATCH": 1}
        return {"GROUP_SIZE": self.group_size, "BATCH": batch}

    def aligned(self, lanes: int, *counts: int) -> bool:
        """Whether to use aligned vectors on rows with these lengths, offsets and strides."""
        return self.on_gpu and lanes > 1 and not any(count % lanes for count in counts)

    def indices(self, *fields: int) -> np.void:
        """A struct whose fields are all index_t."""
        code = "i" if self._index_bytes == 4 else "q"
        return np.void(struct.pack(f"{len(fields)}{code}", *fields))

    def axis_fields(self, extent: int) -> tuple[int, int, int]:
        return _division(extent, 8 * self._index_bytes)

    def axis(self, extent: int) -> np.void:
        return self.indices(*self.axis_fields(extent))

    def images(self, shape: Sequence[int], strides: Sequence[int], layout: str) -> np.void:
        return self.indices(*to_nchw(shape, layout)[1:], *to_nchw(strides, layout))

    def window(self, size: Pair, stride: Pair, pad: Pad, dilation: Pair = UNIT) -> np.void:
        return self.indices(*size, *stride, *dilation, pad.top, pad.left)

    def launch(
        self,
        source: str,
        entry: str,
        args: Sequence[Any],
        items: int,
        defines: Mapping[str, Any],
        variant: str,
        group_size: int | None = None,
    ) -> None:
        self.device.launch(
            f"{_FOLDER}/{source}",
            entry,
            args=args,
            grid=items,
            local=group_size or self.group_size,
            defines={"INDEX": _C_TYPES[self._index_bytes], "ON_GPU": self.on_gpu, **defines},
            variant=variant,
        )


@lru_cache(4096)
def _division(extent: int, bits: int) -> tuple[int, int, int]:
    """The fields of an `axis`, by Granlund and Montgomery's method. The multiplier is signed."""
    extent = max(extent, 1)
    shift = (extent - 1).bit_length()
    multiplier = (((1 << shift) - extent) << bits) // extent + 1
    is_negative = multiplier >> (bits - 1)
    return extent, multiplier - (is_negative << bits), shift


def batch_for(dtype: DType) -> int:
    """For walk.h. A vector of bytes takes so long to compute that a second must be on its way."""
    return 2 if dtype.itemsize == 1 else 1


def vector_defines(lanes: int, aligned: bool) -> dict[str, Any]:
    return {"LANES": lanes, "ALIGNED_LOADS": aligned, "ALIGNED_STORES": aligned}


def bits_defines(dtype: DType) -> dict[str, Any]:
    """For kernels that only move values, so that types of one size share a build."""
    return {"ELEMENT": f"u{_C_TYPES[dtype.itemsize]}"}


@cache
def type_defines(dtype: DType) -> Mapping[str, Any]:
    """For kernels that compute, through reals.h."""
    if dtype.is_float:
        element = "float" if dtype is DType.F32 else f"u{_C_TYPES[dtype.itemsize]}"
        return {"ELEMENT": element, dtype.value: None}
    least, greatest = dtype.limits
    element = ("" if least else "u") + _C_TYPES[dtype.itemsize]
    return {"ELEMENT": element, "LEAST": f"({least})", "GREATEST": greatest}


def packed(*fields: int | float) -> np.void:
    """A struct of ints and floats."""
    layout = "".join("f" if isinstance(field, float) else "i" for field in fields)
    return np.void(struct.pack(layout, *fields))


def quantization(tensor: DeviceTensor) -> tuple[float, float, float]:
    return tensor.scale, 1 / tensor.scale, float(tensor.zero_point)
