"""Where the members of a block lie, as the driver reports it, and a struct's bytes to match."""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import attrs
import numpy as np

from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.backends.gles.interface import Block, shape_of
from kernelproof.device_impl.runtime.arguments import Parameter, converted
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.dtypes import Array

WORD = 4
_LONGEST_NAME = 1024
_LONGEST_ARRAY = 2**31 - 1


def _type_names() -> dict[int, str]:
    names = {}
    for constant, scalar, prefix in (
        ("FLOAT", "float", ""),
        ("INT", "int", "i"),
        ("UNSIGNED_INT", "uint", "u"),
        ("BOOL", "bool", "b"),
    ):
        names[f"GL_{constant}"] = scalar
        names |= {f"GL_{constant}_VEC{n}": f"{prefix}vec{n}" for n in "234"}
    for size in ("2", "3", "4", "2x3", "2x4", "3x2", "3x4", "4x2", "4x3"):
        names[f"GL_FLOAT_MAT{size}"] = f"mat{size}"
    return {int(getattr(gl, constant)): name for constant, name in names.items()}


_TYPE_NAMES = _type_names()


class _Slot(NamedTuple):
    """One number in a block. A struct's numbers fill these in the order of their offsets."""

    offset: int
    parameter: Parameter


@attrs.frozen
class BlockLayout:
    name: str
    index: int
    size: int
    fixed: tuple[_Slot, ...]
    repeated: tuple[_Slot, ...]
    """The first element of an array whose length the buffer decides."""
    stride: int

    def length(self, nbytes: int) -> int:
        """What `length()` gives for that array in a buffer of this size."""
        return min(max(0, (nbytes - self.repeated[0].offset) // self.stride), _LONGEST_ARRAY)

    def packed(self, struct: Struct) -> Array:
        """The struct's numbers, each in the type and the place that the block gives it."""
        numbers = list(_flattened(struct))
        slots = list(self.fixed)
        count = -(-(len(numbers) - len(slots)) // len(self.repeated)) if self.repeated else 0
        for element, (offset, parameter) in product(range(count), self.repeated):
            slots.append(_Slot(offset + element * self.stride, parameter))
        values = converted(f"the block {self.name}", [slot.parameter for slot in slots], numbers)
        size = self.repeated[0].offset + max(count, 1) * self.stride if self.repeated else self.size
        data = np.zeros(size, np.uint8)
        for slot, value in zip(slots, values, strict=True):
            data[slot.offset : slot.offset + WORD].view(value.dtype)[0] = value
        return data


def layout_of(program: int, block: Block, storage: bool) -> BlockLayout | None:
    """None if the compiler has optimised the block away."""
    kind = gl.GL_SHADER_STORAGE_BLOCK if storage else gl.GL_UNIFORM_BLOCK
    index = gl.glGetProgramResourceIndex(program, kind, block.name.encode())
    if index == gl.GL_INVALID_INDEX:
        return None
    size, count = _query(program, kind, index, [gl.GL_BUFFER_DATA_SIZE, gl.GL_NUM_ACTIVE_VARIABLES])
    fixed: list[_Slot] = []
    repeated: list[_Slot] = []
    open_stride = 0
    for member in _query(program, kind, index, [gl.GL_ACTIVE_VARIABLES], count):
        slots, stride = _member_slots(program, member, storage)
        (repeated if stride else fixed).extend(slots)
        open_stride = stride or open_stride
    return BlockLayout(
        block.name, index, size, tuple(sorted(fixed)), tuple(sorted(repeated)), open_stride
    )


def _member_slots(program: int, member: int, storage: bool) -> tuple[list[_Slot], int]:
    """A member's numbers, and the stride at which they repeat if it is part of an open array."""
    kind = gl.GL_BUFFER_VARIABLE if storage else gl.GL_UNIFORM
    text = ctypes.create_string_buffer(_LONGEST_NAME)
    gl.glGetProgramResourceName(program, kind, member, _LONGEST_NAME, ctypes.c_int(), text)
    name = text.value.decode()
    asked = [gl.GL_TYPE, gl.GL_OFFSET, gl.GL_ARRAY_SIZE, gl.GL_ARRAY_STRIDE]
    asked += [gl.GL_MATRIX_STRIDE, gl.GL_IS_ROW_MAJOR]
    code, start, count, stride, matrix_stride, row_major = _query(program, kind, member, asked)
    outer_count, outer_stride = 1, 0
    if storage and name.removesuffix("[0]").count("[0]"):  # only an outer array's first is listed
        asked = [gl.GL_TOP_LEVEL_ARRAY_SIZE, gl.GL_TOP_LEVEL_ARRAY_STRIDE]
        outer_count, outer_stride = _query(program, kind, member, asked)
    shape = shape_of(_TYPE_NAMES[code])
    assert shape is not None
    scalar, columns, rows = shape
    steps = (WORD, matrix_stride) if row_major and columns > 1 else (matrix_stride, WORD)
    parameter = Parameter(name.removesuffix("[0]"), _TYPE_NAMES[code], "value", scalar)
    slots = [
        _Slot(start + int(np.dot(index, (outer_stride, stride, *steps))), parameter)
        for index in np.ndindex(outer_count or 1, count or 1, columns, rows)
    ]
    return slots, outer_stride if not outer_count else 0 if count else stride


def _query(
    program: int, kind: int, index: int, properties: Sequence[int], count: int | None = None
) -> list[int]:
    values = (ctypes.c_int * (len(properties) if count is None else count))()
    asked = (ctypes.c_uint * len(properties))(*properties)
    gl.glGetProgramResourceiv(
        program, kind, index, len(asked), asked, len(values), ctypes.c_int(), values
    )
    return list(values)


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, Struct):
        value = value.fields
    if isinstance(value, tuple | list | np.ndarray):
        for item in value:
            yield from _flattened(item)
    else:
        yield value
