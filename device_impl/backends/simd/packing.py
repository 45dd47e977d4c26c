"""Turns an adapter's arguments into the bytes of their C types, and a result back."""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.simd.signatures import POINTER, CType, Member, scalar_type
from kernelproof.device_impl.backends.simd.trampolines import slot_size
from kernelproof.device_impl.runtime.arguments import Parameter, converted, untyped
from kernelproof.device_impl.runtime.device import DeviceTensor, Struct
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation

_CODES = {"l": "q", "L": "Q"} | {code: code for code in "bBhHiIqQefd"}  # numpy's, and struct's


@attrs.frozen(eq=False)
class Layout:
    """Where the arguments of a function, or the fields of a struct, lie."""

    name: str
    members: tuple[Member, ...]
    size: int


@attrs.define
class Packer:
    place: Callable[[bytes], int]
    """Copies a struct to where the kernel can reach it, and gives its address."""
    pointer: Callable[[Allocation, int], int]
    """Lets the kernel reach an allocation, and gives the address at which it sees one of ours."""

    def pack(self, layout: Layout, given: Sequence[Any]) -> bytes:
        packer, pointers, flags = _shortcut(layout)
        fits = len(given) == len(layout.members)
        if packer and fits and all(type(given[index]) is bool for index in flags):
            values = list(given)
            try:
                for index in pointers:
                    values[index] = self._address(given[index], layout.members[index].type)
                return packer.pack(*values)
            except (struct.error, TypeError, OverflowError):
                pass  # what follows names the wrong field, or converts an odd one
        given = [*map(_as_struct, layout.members, given), *given[len(layout.members) :]]
        number = 0
        values = converted(layout.name, _described(layout), given)
        for member, value in zip(layout.members, values, strict=True):
            bits = self._bits(layout.name, member, value)
            number |= bits << 8 * member.offset + (member.shift or 0)
        return number.to_bytes(layout.size, "little")

    def _bits(self, owner: str, member: Member, value: Any) -> int:
        kind = member.type
        if kind.kind == "pointer":
            return self._address(value, kind)
        if kind.bits:
            least = -kind.signed << kind.bits - 1
            if not least <= int(value) < least + 2**kind.bits:
                raise AdapterError(
                    f"'{kind.name} {member.name}' of {owner} takes "
                    f"{least}..{least + 2**kind.bits - 1}; the adapter passes {value}"
                )
            return int(value) & (1 << kind.bits) - 1
        if kind.scalar is not None:
            return int.from_bytes(np.array(value, kind.scalar).tobytes(), "little")
        if not isinstance(value, Struct):
            name = f"{kind.name} {member.name}"
            raise AdapterError(f"{owner} takes '{name}' by value; pass a device.struct(...)")
        return int.from_bytes(self.pack(_layout(kind), value.fields), "little")

    def _address(self, value: object, pointer: CType) -> int:
        if isinstance(value, DeviceTensor):
            if not value.allocation.live:
                raise AdapterError(f"{value.allocation.name} was kept from an earlier case")
            return self.pointer(value.allocation, value.address)
        if value is None:
            return 0
        if not isinstance(value, Struct):
            raise TypeError
        target, fields = pointer.target, value.fields
        if target is None or not target.is_plain or not target.fields:
            return self.place(self._untyped(fields))
        if target.kind == "scalar" and target.size == 1:  # char * stands for any memory
            return self.place(self._untyped(fields))
        layout, count = _layout(target), len(target.fields)
        if len(fields) % count or (count > 1 and not fields):
            return self.place(self.pack(layout, fields))  # no array, so report it as one struct
        items = (fields[start : start + count] for start in range(0, len(fields), count))
        return self.place(b"".join(self.pack(layout, item) for item in items))

    def _untyped(self, fields: Sequence[Any]) -> bytes:
        """A struct whose fields have the types of their values."""
        data = b""
        for value in map(untyped, fields):
            if not isinstance(value, np.generic):
                value = np.uint64(self._address(value, POINTER))
            data += bytes(-len(data) % value.itemsize) + value.tobytes()
        return data + bytes(-len(data) % 8)


def arguments_layout(entry: str, parameters: Sequence[Member]) -> Layout:
    """As a trampoline expects them."""
    members, size = [], 0
    for parameter in parameters:
        members.append(attrs.evolve(parameter, offset=size))
        size += slot_size(parameter.type)
    return Layout(entry, tuple(members), size)


def own_type(value: Any) -> CType:
    """The type of an argument that no signature describes.

    An integer fills its register, so that it is right whatever width the function takes.
    """
    if not isinstance(value, np.generic):
        return POINTER
    return scalar_type(
        np.dtype(f"{value.dtype.kind}8") if value.dtype.kind in "iu" else value.dtype
    )


def unpacker(kind: CType) -> Callable[[bytes], Any]:
    """What reads a result: a number, an address or None, or a tuple of those."""
    packer, _, flags = _shortcut(_layout(kind))
    if kind.kind == "scalar" and packer and not flags:
        return lambda data: packer.unpack(data)[0]
    if kind.kind in ("scalar", "pointer"):
        return lambda data: _value(data, kind.fields[0])
    return lambda data: tuple(_value(data, field) for field in kind.fields)


def _value(data: bytes, field: Member) -> Any:
    kind = field.type
    if kind.scalar is not None and not kind.bits:
        return np.frombuffer(data, kind.scalar, 1, field.offset)[0].item()
    bits = kind.bits or 8 * kind.size
    number = (int.from_bytes(data[field.offset :], "little") >> (field.shift or 0)) % 2**bits
    if kind.kind == "pointer":
        return number or None
    return number - 2**bits if kind.signed and number >> bits - 1 else number


def _as_struct(member: Member, value: Any) -> Any:
    """A vector or struct may also be given as a sequence, and a complex number as such."""
    if member.type.kind in ("pointer", "scalar"):
        return value
    if isinstance(value, complex | np.complexfloating):
        return Struct((value.real, value.imag))
    return Struct(tuple(value)) if isinstance(value, tuple | list | np.ndarray) else value


@cache
def _layout(kind: CType) -> Layout:
    return Layout(kind.name if kind.members else "an array", kind.fields, kind.size)


@cache
def _described(layout: Layout) -> list[Parameter]:
    def described(member: Member) -> Parameter:
        dtype = member.type.scalar
        if dtype is None:
            return Parameter(member.name, member.type.name, "pointer")
        is_bfloat16 = dtype.kind == "V"
        return Parameter(
            member.name, member.type.name, "value", np.dtype("f4") if is_bfloat16 else dtype
        )

    return list(map(described, layout.members))


@cache
def _shortcut(layout: Layout) -> tuple[struct.Struct | None, list[int], list[int]]:
    """A quick way to pack common types, and which of the members are pointers and which bool."""
    codes, end = "<", 0
    for member in layout.members:
        kind = member.type
        code = "Q" if kind.kind == "pointer" else kind.scalar and _CODES.get(kind.scalar.char)
        if not code or kind.bits > 1 or member.shift is not None or member.offset < end:
            return None, [], []
        codes += f"{member.offset - end}x{code}"
        end = member.offset + kind.size
    pointers = [i for i, member in enumerate(layout.members) if member.type.kind == "pointer"]
    flags = [i for i, member in enumerate(layout.members) if member.type.bits]
    return struct.Struct(f"{codes}{layout.size - end}x"), pointers, flags
