"""What runs a library's functions: the host itself, here, or the emulator."""

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Protocol

from kernelproof.device_impl.backends.simd.frames import INTEGER_REGISTERS, Frame
from kernelproof.device_impl.backends.simd.signatures import Library
from kernelproof.device_impl.runtime.driver import BuildError

STRUCT_ALIGNMENT = 64  # enough for a member that is a vector


class Processor(Protocol):
    def load(self, library: Library) -> None:
        """Make its functions callable."""

    def place(self, data: bytes) -> int:
        """The address of a copy that lasts until `release`."""

    def call(
        self, library: Library, symbol: str, frame: Frame, returns_float: bool
    ) -> Callable[[], int]:
        """A call that is ready to be made, and gives the bits of the result's register."""

    def release(self) -> None: ...


class Host:
    def __init__(self) -> None:
        self._loaded: dict[Library, ctypes.CDLL] = {}
        self._placed: list[Any] = []
        # Kernels are linked against none of these, and find them in the process.
        for runtime in ("libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(runtime, os.RTLD_GLOBAL)

    def load(self, library: Library) -> None:
        try:
            self._loaded[library] = ctypes.CDLL(str(library.path))
        except OSError as error:
            message = str(error).removeprefix(f"{library.path}: ")
            advice = "; for OpenMP, C++ streams and threads, set CC=gcc"
            runtime = re.search("St3__1|__kmpc_| omp_", message)
            raise BuildError(message + advice if runtime else message) from None

    def place(self, data: bytes) -> int:
        self._placed.append(ctypes.create_string_buffer(data, len(data) + STRUCT_ALIGNMENT))
        address = ctypes.addressof(self._placed[-1])
        return int(ctypes.memmove(address + -address % STRUCT_ALIGNMENT, data, len(data)))

    def call(
        self, library: Library, symbol: str, frame: Frame, returns_float: bool
    ) -> Callable[[], int]:
        unused = INTEGER_REGISTERS[frame.machine] - len(frame.integers) if frame.stack else 0
        words = [*frame.integers, *[0] * unused, *frame.stack]
        floats = [_as_double(bits) for bits in frame.floats]
        address = _address(self._loaded[library], library, symbol)
        function = _function(address, len(floats), len(words), returns_float)
        call = partial(function, *floats, *words)
        return (
            (lambda: int.from_bytes(struct.pack("d", call()), "little")) if returns_float else call
        )

    def release(self) -> None:
        self._placed.clear()


def _as_double(bits: int) -> float:
    return float(struct.unpack("d", bits.to_bytes(8, "little"))[0])


@cache
def _address(loaded: ctypes.CDLL, library: Library, symbol: str) -> int:
    if hasattr(loaded, symbol):
        return ctypes.cast(loaded[symbol], ctypes.c_void_p).value or 0
    # A hidden function is not exported. The handle points to the address of the library's start.
    return ctypes.c_size_t.from_address(loaded._handle).value + library.offsets[symbol]


@cache
def _function(address: int, floats: int, words: int, returns_float: bool) -> Any:
    result = ctypes.c_double if returns_float else ctypes.c_uint64
    parameters = [ctypes.c_double] * floats + [ctypes.c_uint64] * words
    return ctypes.CFUNCTYPE(result, *parameters)(address)
