"""Checks an adapter's arguments against a kernel's signature and gives numbers their types."""

import ctypes
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.device_impl.runtime.device import DeviceTensor, LocalMemory, Struct
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.dtypes import DType


@attrs.frozen
class Parameter:
    """One parameter of a kernel, as its driver has read it."""

    name: str
    type_name: str
    kind: Literal["pointer", "local", "value"]
    scalar: np.dtype[Any] | None = None
    """A value's type, or that of a vector's lanes; None if only a numpy value can say it."""
    lanes: int = 1
    size: int | None = None
    """In bytes, where the driver itself would take a value of another size."""

    def __str__(self) -> str:
        return f"{self.type_name} {self.name}".strip()


def converted(entry: str, parameters: Sequence[Parameter], args: Sequence[Any]) -> list[Any]:
    """The arguments, with each value as a numpy scalar, or for a vector an array, of its type."""
    if len(args) != len(parameters):
        signature = ", ".join(map(str, parameters))
        raise AdapterError(
            f"{entry}({signature}) takes {len(parameters)} arguments; "
            f"the adapter passes {len(args)}"
        )
    values = []
    for position, (parameter, given) in enumerate(zip(parameters, args, strict=True), start=1):
        try:
            values.append(_converted(parameter, given))
        except _Mismatch as mismatch:
            raise AdapterError(
                f"argument {position} of {entry} is '{parameter}', which takes {mismatch}; "
                f"the adapter passes {_described(given)}"
            ) from None
    return values


def untyped(value: Any) -> Any:
    """An argument or field that no signature describes: an int is an int32, a float a float32."""
    if value is None or isinstance(value, DeviceTensor | Struct | np.generic):
        return value
    if isinstance(value, ctypes._SimpleCData):
        return np.ctypeslib.as_array(value)[()]
    if isinstance(value, float):
        return np.float32(value)
    if isinstance(value, int) and DType.S32.limits[0] <= value <= DType.S32.limits[1]:
        return np.int32(value)
    raise AdapterError(
        f"cannot tell the C type of {_described(value)}; give a numpy scalar such as np.int64(n)"
    )


class _Mismatch(Exception):
    """Its text says what the parameter takes."""


def _converted(parameter: Parameter, given: Any) -> Any:
    if parameter.kind == "pointer":
        if given is None or isinstance(given, DeviceTensor | Struct):
            return given
        raise _Mismatch("a tensor, a device.tensor(array), a device.struct(...) or None")
    if parameter.kind == "local":
        if isinstance(given, LocalMemory):
            return given
        raise _Mismatch("a device.local(shape, dtype)")
    if parameter.scalar is None:
        if isinstance(given, np.generic | np.ndarray):
            return given
        raise _Mismatch("a numpy value of that type")
    if parameter.lanes == 1:
        return _scalar(parameter.scalar, given)
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != parameter.lanes:
        raise _Mismatch(f"a sequence of {parameter.lanes} numbers")
    return np.array([_scalar(parameter.scalar, lane) for lane in given])


def _scalar(dtype: np.dtype[Any], given: Any) -> Any:
    if isinstance(given, np.generic | ctypes._SimpleCData):
        given = untyped(given).item()
    if dtype.kind == "f" or dtype == DType.BF16.storage:
        if not isinstance(given, int | float):
            raise _Mismatch("a number")
    elif not isinstance(given, int):
        raise _Mismatch("an integer")
    try:
        return dtype.type(given)
    except OverflowError:
        raise _Mismatch(f"{np.iinfo(dtype).min}..{np.iinfo(dtype).max}") from None


def _described(value: Any) -> str:
    if isinstance(value, DeviceTensor):
        return f"the tensor {value.allocation.name}"
    if isinstance(value, np.ndarray):
        return "a numpy array"
    return f"the {type(value).__name__} {value!r}"
