"""Tells whether tensors have changed, without a copy of them."""

import xxhash

from kernelproof.device_impl.runtime.protocol import raw_bytes
from kernelproof.dtypes import Array


def checksum(*arrays: Array) -> int:
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(raw_bytes(array))
    return digest.intdigest()
