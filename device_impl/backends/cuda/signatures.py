"""Reads a kernel's parameters from the symbol that `prelude.h` has the compiler make of them."""

import ctypes
import re
from typing import Any

import numpy as np

from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.dtypes import DType

_PARAMETER = re.compile(r"kernelproof::parameter<(.+?), (\d+)ul, (true|false)>")
_SCALARS: dict[str, Any] = {
    "bool": np.bool_,
    "char": np.byte,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned int": np.uint32,
    "long": np.int64,
    "unsigned long": np.uint64,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
    "__half": np.float16,
    "__nv_bfloat16": DType.BF16.storage,
}
_VECTORS = {
    f"{name.replace('unsigned ', 'u').replace(' ', '')}{lanes}": (scalar, lanes)
    for name, scalar in _SCALARS.items()
    for lanes in (2, 3, 4)
} | {"dim3": (np.uint32, 3)}


def parameters_in(symbol: bytes) -> tuple[Parameter, ...]:
    return tuple(
        _parameter(name.strip(), int(size), is_enum == "true")
        for name, size, is_enum in _PARAMETER.findall(_demangled(symbol))
    )


def _parameter(name: str, size: int, is_enum: bool) -> Parameter:
    if name.endswith(("*", "]")):
        return Parameter("", name, "pointer")
    if is_enum:
        return Parameter("", name, "value", np.dtype(f"i{size}"))
    scalar, lanes = _VECTORS.get(name, (_SCALARS.get(name), 1))
    return Parameter("", name, "value", None if scalar is None else np.dtype(scalar), lanes, size)


def _demangled(symbol: bytes) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_void_p
    address = demangle(symbol, None, None, None)
    try:
        return ctypes.string_at(address).decode()
    finally:
        libc.free(ctypes.c_void_p(address))
