"""Tensors as raw files: dense, in row-major order, little-endian."""

import zlib
from pathlib import Path

import numpy as np

from kernelproof.dtypes import Array, bits_of
from kernelproof.tensors import TensorSpec


def write_raw(path: Path, array: Array) -> int:
    """Returns the file's CRC-32."""
    bits = np.ascontiguousarray(bits_of(array), f"<u{array.itemsize}").reshape(-1)
    path.write_bytes(bits.data)
    return zlib.crc32(bits.data)


def read_raw(path: Path, spec: TensorSpec) -> tuple[Array, int]:
    """The tensor in a file of the right size, and the file's CRC-32."""
    bits = np.fromfile(path, f"<u{spec.dtype.itemsize}")
    native = bits.astype(f"u{spec.dtype.itemsize}", copy=False)
    return native.view(spec.dtype.storage).reshape(spec.stored_shape), zlib.crc32(bits.data)
