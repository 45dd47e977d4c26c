"""Lays out a `device.struct` as the program's own struct is laid out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kernelproof.device_impl.runtime.arguments import Parameter, untyped
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.dtypes import Array


def packed(
    struct: Struct, parameter: Parameter, probe: Callable[[Parameter, int], Array | None]
) -> Array:
    """The struct's bytes. `probe` is `Programs.struct_bytes`.

    The fields alone do not give the layout: four floats may be a float4, which is aligned as one.
    """
    fields = list(_numbers(struct.fields))
    if not fields:
        raise AdapterError("an OpenCL struct holds at least one number")
    layout = np.dtype([("", field.dtype) for field in fields], align=True)
    plain: Array = np.array([tuple(fields)], layout).view(np.uint8)
    filled = probe(parameter, len(fields))
    if filled is None:
        return plain
    if (fitted := _fitted(fields, filled)) is not None:
        return fitted
    size = filled.shape[1]
    # Not every driver checks the size, and a wrong one would get the kernel blamed.
    if plain.size < size or (plain.size > size and parameter.kind == "value"):
        raise AdapterError(
            f"the struct of '{parameter}' has {size} bytes; the adapter's struct has {plain.size}"
        )
    return plain


def _numbers(fields: Sequence[Any]) -> Iterator[np.generic]:
    for field in fields:
        if isinstance(field, Struct | tuple | list):
            yield from _numbers(field.fields if isinstance(field, Struct) else field)
        elif isinstance(number := untyped(field), np.generic):
            yield number
        else:
            raise AdapterError("an OpenCL struct holds numbers only; pass tensors as arguments")


def _fitted(fields: Sequence[np.generic], filled: Array) -> Array | None:
    """Each field in its member, if the members are as many and of the same types.

    Padding may hold anything, so members are found by how -1 and -2 differ: in the first byte of
    an integer and in the last of a float.
    """
    first, second = filled
    integers = (first == 0xFF) & (second == 0xFE)
    floats = np.isin(first, (0xBF, 0xBC)) & (second == 0xC0)
    marks = np.flatnonzero(integers | floats)
    if len(marks) != len(fields):
        return None
    data: Array = np.zeros_like(first)
    for field, mark in zip(fields, marks, strict=True):
        start = mark + 1 - field.itemsize if floats[mark] else mark
        end = start + field.itemsize
        minus_one = np.array(-1).astype(field.dtype).tobytes()
        is_longer = filled[:, end : end + 1].tobytes() == b"\xff\xff"
        if is_longer or first[start:end].tobytes() != minus_one:
            return None
        data[start:end] = np.frombuffer(field.tobytes(), np.uint8)
    return data
