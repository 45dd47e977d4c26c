"""Turns an adapter's arguments into the registers and stack words of a C call."""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.simd.signatures import POINTER, CType, Member, scalar_type
from kernelproof.device_impl.runtime.arguments import Parameter, converted, untyped
from kernelproof.device_impl.runtime.device import DeviceTensor, Struct
from kernelproof.device_impl.runtime.driver import AdapterError
from kernelproof.device_impl.runtime.fences import Allocation

INTEGER_REGISTERS = {"x86_64": 6, "aarch64": 8}
FLOAT_REGISTERS = 8
_WORD = 8
_ALL_BITS = 2**64 - 1


@attrs.define
class Frame:
    """Arguments as 64-bit words, where the System V and the Arm calling conventions put them."""

    machine: str
    place: Callable[[bytes], int]
    """Copies a struct to where the kernel can reach it, and gives its address."""
    integers: list[int] = attrs.field(factory=list)
    floats: list[int] = attrs.field(factory=list)
    stack: list[int] = attrs.field(factory=list)
    allocations: list[Allocation] = attrs.field(factory=list)
    """Those that the arguments point into."""

    def push(self, entry: str, parameters: Sequence[Member] | None, args: Sequence[Any]) -> None:
        if parameters is None:
            args = [untyped(argument) for argument in args]
            parameters = [Member("", _own_type(argument)) for argument in args]
        values = converted(entry, _described(tuple(parameters)), args)
        for parameter, value in zip(parameters, values, strict=True):
            if parameter.type.kind == "scalar":
                is_float = value.dtype.kind == "f"
                word = int.from_bytes(value.tobytes(), "little") if is_float else int(value)
                self._push_words([word & _ALL_BITS], [is_float])
            elif parameter.type.kind == "pointer":
                self._push_words([self._address(value, parameter.type)], [False])
            elif parameter.type.kind == "record" and isinstance(value, Struct):
                self._push_record(parameter.type, self._record(parameter.type, value.fields))
            elif parameter.type.kind == "record":
                name = f"{parameter.type.name} {parameter.name}"
                raise AdapterError(f"{entry} takes '{name}' by value; pass a device.struct(...)")
            else:
                raise AdapterError(f"{entry} takes a {parameter.type.name}, which needs a wrapper")

    def followed_by(self, *integers: int) -> "Frame":
        frame = attrs.evolve(self, integers=[*self.integers], stack=[*self.stack])
        for integer in integers:
            frame._push_words([integer], [False])
        return frame

    def _push_words(self, words: Sequence[int], are_floats: Sequence[bool]) -> None:
        """One argument, which goes into registers as a whole or not at all."""
        floats = sum(are_floats)
        room = INTEGER_REGISTERS[self.machine] - len(self.integers)
        if len(words) - floats > room or len(self.floats) + floats > FLOAT_REGISTERS:
            self.stack += words
            return
        for word, is_float in zip(words, are_floats, strict=True):
            (self.floats if is_float else self.integers).append(word)

    def _push_record(self, record: CType, data: bytes) -> None:
        words = _words(data, _WORD)
        if self.machine == "aarch64":
            self._push_arm_record(record, data, words)
        elif len(words) > 2:
            self.stack += words
        else:
            integral = {m.offset // _WORD for m in record.members if not _is_float(m.type)}
            self._push_words(words, [index not in integral for index in range(len(words))])

    def _push_arm_record(self, record: CType, data: bytes, words: list[int]) -> None:
        first = record.members[0].type
        alike = all(member.type.scalar == first.scalar for member in record.members)
        if _is_float(first) and alike and len(record.members) <= 4:
            registers, limit, parts = self.floats, FLOAT_REGISTERS, _words(data, first.size)
        else:
            words = words if len(words) <= 2 else [self.place(data)]
            registers, limit, parts = self.integers, INTEGER_REGISTERS[self.machine], words
        if len(registers) + len(parts) <= limit:
            registers += parts
        else:
            registers += [0] * (limit - len(registers))  # later arguments may not use the rest
            self.stack += words

    def _address(self, value: DeviceTensor | Struct | None, pointer: CType) -> int:
        if isinstance(value, DeviceTensor):
            if not value.allocation.live:
                raise AdapterError(f"{value.allocation.name} was kept from an earlier case")
            self.allocations.append(value.allocation)
            return value.address
        if value is None:
            return 0
        target = pointer.target
        if target is None or target.kind != "record":
            return self.place(self._loose_fields(target, value.fields))
        count = len(target.members)
        if not value.fields or len(value.fields) % count:
            count = max(len(value.fields), 1)  # no array of structs, so report it as a single one
        starts = range(0, max(len(value.fields), 1), count)
        return self.place(
            b"".join(self._record(target, value.fields[i : i + count]) for i in starts)
        )

    def _record(self, record: CType, fields: Sequence[Any]) -> bytes:
        packer, pointers = _layout(record)
        values = list(fields)
        try:
            for index in pointers:
                if not (fields[index] is None or isinstance(fields[index], DeviceTensor | Struct)):
                    raise TypeError
                values[index] = self._address(fields[index], record.members[index].type)
            return packer.pack(*values)
        except (struct.error, LookupError, TypeError, OverflowError):
            # Packing is quick but says little. This names a wrong field, or converts an odd one.
            return self._record(record, converted(record.name, _described(record.members), fields))

    def _loose_fields(self, element: CType | None, fields: Sequence[Any]) -> bytes:
        """An array of `element` or, behind a pointer to void or bytes, any struct."""
        data = b""
        for field in fields:
            if element is not None and element.kind != "opaque" and element.size > 1:
                kind = element
                (value,) = converted("an array", _described((Member("", element),)), [field])
            else:
                value = untyped(field)
                kind = _own_type(value)
            if kind.kind == "pointer":
                value = np.uint64(self._address(value, kind))
            data += bytes(-len(data) % kind.size) + value.tobytes()
        return data + bytes(-len(data) % _WORD)


def result_of(word: int, result: CType | None) -> Any:
    """What a function returned, from the register that holds it."""
    if result is None or result.kind == "opaque":
        return None
    if result.scalar is None:
        return word or None
    return np.frombuffer(word.to_bytes(_WORD, "little"), result.scalar)[0].item()


def returns_float(result: CType | None) -> bool:
    return result is not None and _is_float(result)


def _is_float(ctype: CType) -> bool:
    return ctype.scalar is not None and ctype.scalar.kind == "f"


def _own_type(value: Any) -> CType:
    return scalar_type(value.dtype) if isinstance(value, np.generic) else POINTER


def _words(data: bytes, size: int) -> list[int]:
    return [int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]


@cache
def _described(members: tuple[Member, ...]) -> list[Parameter]:
    return [
        Parameter(m.name, m.type.name, "value" if m.type.scalar else "pointer", m.type.scalar)
        for m in members
    ]


@cache
def _layout(record: CType) -> tuple[struct.Struct, list[int]]:
    """How to pack a record, and which of its members are pointers."""
    codes, end = "<", 0
    for member in record.members:
        code = member.type.scalar.char if member.type.scalar else "Q"
        codes += f"{member.offset - end}x{code.replace('l', 'q').replace('L', 'Q')}"
        end = member.offset + member.type.size
    pointers = [i for i, member in enumerate(record.members) if member.type.kind == "pointer"]
    return struct.Struct(f"{codes}{record.size - end}x"), pointers
