"""Gives each argument of a launch the bytes that its parameter takes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernelproof.device_impl.runtime.arguments import Parameter, converted, untyped
from kernelproof.device_impl.runtime.device import DeviceTensor, Struct
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.dtypes import Array

AddressOf: TypeAlias = Callable[[DeviceTensor | Array], int]
"""Gives the place on the GPU of a tensor, or of a copy of some bytes."""


def packed_arguments(
    entry: str, parameters: Sequence[Parameter], args: Sequence[Any], address_of: AddressOf
) -> list[Array]:
    given = list(args)
    for index, (parameter, arg) in enumerate(zip(parameters, args, strict=False)):
        if isinstance(arg, Struct) and parameter.kind == "value" and parameter.scalar is None:
            given[index] = _laid_out(arg, address_of)
    values = [np.array(_plain(v, address_of)) for v in converted(entry, parameters, given)]
    for position, (parameter, value) in enumerate(zip(parameters, values, strict=True), start=1):
        if parameter.size not in (None, value.nbytes):
            raise AdapterError(
                f"argument {position} of {entry} is '{parameter}', which has {parameter.size} "
                f"bytes; the adapter passes {value.nbytes}"
            )
    return values


def _plain(value: Any, address_of: AddressOf) -> Any:
    if isinstance(value, Struct):
        return np.uint64(address_of(_laid_out(value, address_of)))
    if isinstance(value, DeviceTensor):
        return np.uint64(address_of(value))
    return np.uint64(0) if value is None else value


def _laid_out(struct: Struct, address_of: AddressOf) -> Array:
    fields = [_plain(untyped(field), address_of) for field in struct.fields]
    layout = np.dtype([("", field.dtype) for field in fields], align=True)
    return np.array(tuple(fields), layout)
