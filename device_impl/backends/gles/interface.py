"""Reads what a shader takes from its preprocessed source.

The driver cannot say: it forgets the order of uniforms, and those that it optimises away.
"""

import re
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import pcpp

from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.faults import AdapterError

_SCALARS: dict[str, np.dtype[Any]] = {
    "float": np.dtype("f4"),
    "int": np.dtype("i4"),
    "uint": np.dtype("u4"),
    "bool": np.dtype("i4"),
}
_VECTOR_PREFIXES = {"": "float", "i": "int", "u": "uint", "b": "bool"}
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.M)
_LAYOUT = re.compile(r"\blayout\s*\((?:[^()]|\([^()]*\))*\)")
_QUALIFIER = re.compile(r"\b(?:uniform|highp|mediump|lowp|const)\b")
_BLOCK = re.compile(r"\b(buffer|uniform)\b[\w\s]*?(\w+)\s*\{(.*)\}\s*(\w*)\s*(?:\[(.*)\])?", re.S)
_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{(.*)\}", re.S)
_EXTENT = re.compile(r"\[([^\]]*)\]")


@attrs.frozen
class Block:
    """A storage block or a uniform block."""

    name: str
    instance: str
    binding: int
    open_array: str | None
    """The last member, if it is an array whose length the buffer decides."""

    @property
    def label(self) -> str:
        return self.instance or self.open_array or self.name


@attrs.frozen
class Uniform:
    """A uniform outside any block, or one member of such a struct."""

    parameter: Parameter
    setter: str
    """The function that sets it, such as glUniform4iv."""
    count: int


class Interface:
    """Blocks in the order of their bindings, and uniforms in that of the source."""

    def __init__(self, source: str) -> None:
        self.uniforms: list[Uniform] = []
        self._blocks: dict[str, list[Block]] = {"buffer": [], "uniform": []}
        self._structs: dict[str, str] = {}
        self._constants: dict[str, str] = {}
        for text, is_function in top_level(source):
            if not is_function:
                self._read(_DIRECTIVE.sub("", text).removesuffix(";"))
        self.uniform_blocks = sorted(self._blocks["uniform"], key=lambda block: block.binding)
        self.storage: dict[int, list[Block]] = {}
        """Blocks that share a binding are views of one buffer."""
        for block in sorted(self._blocks["buffer"], key=lambda block: block.binding):
            self.storage.setdefault(block.binding, []).append(block)

    def _read(self, declaration: str) -> None:
        bare = _LAYOUT.sub(" ", declaration)
        if struct := _STRUCT.search(bare):
            self._structs[struct[1]] = struct[2]
            bare = bare.replace(struct[0], f"{struct[1]} ")
        if block := _BLOCK.search(bare):
            self._read_block(block, layout_value(declaration, "binding") or 0)
        elif re.search(r"\bconst\b", bare):
            self._constants.update(re.findall(r"(\w+)\s*=\s*([^,]+)", bare))
        elif re.search(r"\buniform\b", bare):
            self.uniforms += self._uniforms(bare, "")

    def _read_block(self, match: re.Match[str], binding: int) -> None:
        kind, name, members, instance, count = match.groups()
        final = members.rstrip().removesuffix(";").rpartition(";")[2]
        last = _EXTENT.sub(" ", final).split()[-1] if re.search(r"\[\s*\]", final) else None
        suffixes = [f"[{i}]" for i in range(self._number(count))] if count else [""]
        self._blocks[kind] += [
            Block(name + suffix, instance + suffix, binding + i, last)
            for i, suffix in enumerate(suffixes)
        ]

    def _uniforms(self, declaration: str, prefix: str) -> Iterator[Uniform]:
        typed = re.match(r"\s*(\w+)((?:\s*\[[^\]]*\])*)(.*)", _QUALIFIER.sub("", declaration), re.S)
        if typed is None:
            return
        type_name, type_extents, declarators = typed.groups()
        for name, own_extents in re.findall(r"(\w+)((?:\s*\[[^\]]*\])*)", declarators):
            extents = [self._number(text) for text in _EXTENT.findall(own_extents + type_extents)]
            # Each struct in an array, and each row of an array of arrays, is set by itself.
            count = extents.pop() if extents and type_name not in self._structs else None
            for index in np.ndindex(*extents):
                path = prefix + name + "".join(f"[{i}]" for i in index)
                if type_name in self._structs:
                    for member in self._structs[type_name].split(";"):
                        yield from self._uniforms(member, f"{path}.")
                else:
                    yield _uniform(path, type_name, count)

    def _number(self, expression: str) -> int:
        """The value of an array's size."""
        text = expression
        for name, value in reversed(self._constants.items()):
            text = re.sub(rf"\b{name}\b", f"({value})", text)
        try:
            return int(text) if text.isdecimal() else int(pcpp.Evaluator()(text).value())
        except Exception:  # pcpp raises several kinds
            raise AdapterError(f"cannot work out the array size [{expression}]") from None


def layout_value(source: str, name: str) -> int | None:
    """The number that a layout qualifier gives to `name`."""
    layouts = " ".join(_LAYOUT.findall(source))
    match = re.search(rf"\b{name}\s*=[\s(]*(0[xX][0-9a-fA-F]+|\d+)", layouts)
    return int(match[1], 16 if "x" in match[1].lower() else 10) if match else None


def shape_of(type_name: str) -> tuple[np.dtype[Any], int, int] | None:
    """The scalar, columns and rows of a numeric type. A vector is one column."""
    if type_name in _SCALARS:
        return _SCALARS[type_name], 1, 1
    if vector := re.fullmatch(r"([iub]?)vec(\d)", type_name):
        return _SCALARS[_VECTOR_PREFIXES[vector[1]]], 1, int(vector[2])
    if matrix := re.fullmatch(r"mat(\d)(?:x(\d))?", type_name):
        return _SCALARS["float"], int(matrix[1]), int(matrix[2] or matrix[1])
    return None


def _uniform(name: str, type_name: str, count: int | None) -> Uniform:
    shape = shape_of(type_name)
    if shape is None:
        raise AdapterError(
            f"cannot set 'uniform {type_name} {name}': tensors are bound as storage blocks only"
        )
    scalar, columns, rows = shape
    if columns == 1:
        setter = f"glUniform{rows}{scalar.kind.replace('u', 'ui')}v"
    else:
        setter = (
            f"glUniformMatrix{rows}fv" if rows == columns else f"glUniformMatrix{columns}x{rows}fv"
        )
    shown = type_name if count is None else f"{type_name}[{count}]"
    lanes = (count or 1) * columns * rows
    return Uniform(Parameter(name, shown, "value", scalar, lanes), setter, count or 1)


def top_level(source: str) -> Iterator[tuple[str, bool]]:
    """The source cut after each function and each declaration, and whether a part is a function."""
    code = _DIRECTIVE.sub(lambda directive: " " * len(directive[0]), source)
    start, depth, in_function = 0, 0, False
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and not depth:
            in_function = code[start : mark.start()].rstrip().endswith(")")
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth and (mark[0] == ";" or in_function):
            yield source[start : mark.end()], in_function
            start, in_function = mark.end(), False
    yield source[start:], False
