"""Finds a library's functions, and reads their signatures from its debug information."""

from collections.abc import Iterator
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.runtime.driver import AdapterError, BuildError

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_LOCATION = "DW_AT_data_member_location"
_ASSEMBLY = 0x8001  # the language of a unit that has no types
# DWARF's encodings of base types, as numpy's kinds.
_KINDS = {2: "u", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
_DEEPEST_POINTER = 4  # ends the description of a struct that points to its own kind


@attrs.frozen(eq=False)
class CType:
    name: str
    kind: Literal["pointer", "scalar", "record", "opaque"]
    size: int = 0
    scalar: np.dtype[Any] | None = None
    target: "CType | None" = None
    members: tuple["Member", ...] = ()
    """A record's pointers and scalars, with those of its arrays and inner records."""


@attrs.frozen
class Member:
    name: str
    type: CType
    offset: int = 0


@attrs.frozen(eq=False)
class Function:
    symbol: str
    parameters: tuple[Member, ...] | None = None
    """None where the library has no debug information."""
    result: CType | None = None


POINTER = CType("void *", "pointer", 8)
_VOID = CType("void", "opaque")


@cache
def scalar_type(dtype: np.dtype[Any]) -> CType:
    return CType(dtype.name, "scalar", dtype.itemsize, dtype)


class Library:
    """A shared library, as a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.elf: Any = ELFFile(BytesIO(path.read_bytes()))
        except ELFError as error:
            raise BuildError(f"{path} is not a shared library: {error}") from None
        self.machine = _MACHINES.get(self.elf["e_machine"], self.elf["e_machine"])
        section: Any = self.elf.get_section_by_name
        table = section(".symtab") or section(".dynsym")
        functions = [
            symbol
            for symbol in table.iter_symbols()
            if symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["type"] != "STT_OBJECT"
        ]
        self.offsets: dict[str, int] = {f.name: f["st_value"] for f in functions}
        self._exported = {f.name for f in functions if f["st_info"]["bind"] != "STB_LOCAL"}

    def function(self, entry: str) -> Function:
        """The function with this symbol, or with this name with or without its namespaces."""
        found = {}
        for name, symbol, die in self._definitions():
            if entry == symbol:
                return _function(symbol, die)
            if f"::{name}".endswith(f"::{entry}"):
                found[symbol] = die
        if entry in self._exported:
            return Function(entry)
        if len(found) == 1:
            return _function(*found.popitem())
        if found:
            raise AdapterError(f"{entry} is overloaded; name one of {', '.join(found)}")
        names = [name for name, _, _ in self._definitions()] or self._exported
        others = ", ".join(sorted(n for n in names if not n.startswith(("_", "std::")))[:20])
        raise BuildError(
            f"there is no function {entry}, or it is static; found: {others or 'none'}"
        )

    def _definitions(self) -> Iterator[tuple[str, str, Any]]:
        if self.elf.get_section_by_name(".debug_info"):
            for unit in self.elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
                for die in _subprograms(unit.get_top_DIE()):
                    symbol = _text(die, "DW_AT_linkage_name") or _text(die, "DW_AT_name")
                    if symbol in self.offsets and _number(_declaration(die), "DW_AT_external"):
                        yield _qualified_name(die), symbol, die


def _subprograms(scope: Any) -> Iterator[Any]:
    for die in scope.iter_children():
        if die.tag == "DW_TAG_namespace":
            yield from _subprograms(die)
        elif die.tag == "DW_TAG_subprogram" and not (
            {"DW_AT_declaration", "DW_AT_abstract_origin"} & die.attributes.keys()
        ):
            yield die


def _declaration(die: Any) -> Any:
    specified = "DW_AT_specification" in die.attributes
    return die.get_DIE_from_attribute("DW_AT_specification") if specified else die


def _text(die: Any, attribute: str) -> str:
    found = die.attributes.get(attribute) or _declaration(die).attributes.get(attribute)
    return str(found.value.decode(errors="replace")) if found else ""


def _number(die: Any, attribute: str, default: int = 0) -> int:
    return int(die.attributes[attribute].value) if attribute in die.attributes else default


def _qualified_name(die: Any) -> str:
    scope = _declaration(die).get_parent()
    name = _text(die, "DW_AT_name")
    return name if scope.tag == "DW_TAG_compile_unit" else f"{_qualified_name(scope)}::{name}"


def _function(symbol: str, die: Any) -> Function:
    if _number(die.cu.get_top_DIE(), "DW_AT_language") == _ASSEMBLY:
        return Function(symbol)
    parameters = tuple(
        Member(_text(child, "DW_AT_name"), _type_of(child))
        for child in die.iter_children()
        if child.tag == "DW_TAG_formal_parameter"
    )
    return Function(symbol, parameters, _type_of(_declaration(die)))


def _type_of(owner: Any, depth: int = 0) -> CType:
    if "DW_AT_type" not in owner.attributes or depth > _DEEPEST_POINTER:
        return _VOID
    die = owner.get_DIE_from_attribute("DW_AT_type")
    name, size = _text(die, "DW_AT_name"), _number(die, "DW_AT_byte_size")
    if die.tag in _POINTERS:
        target = _type_of(die, depth + 1)
        return CType(f"{target.name} *".replace("* *", "**"), "pointer", 8, target=target)
    if die.tag in (*_QUALIFIERS, "DW_TAG_typedef", "DW_TAG_enumeration_type"):
        inner = _type_of(die, depth)
        return attrs.evolve(inner, name=name or inner.name)
    kind = _KINDS.get(_number(die, "DW_AT_encoding"))
    if die.tag == "DW_TAG_base_type" and kind and size <= 8 and name != "__bf16":
        return CType(name, "scalar", size, np.dtype(f"{kind}{size}"))
    if die.tag == "DW_TAG_array_type" and "DW_AT_GNU_vector" not in die.attributes:
        return _array(die, _type_of(die, depth))
    if die.tag in _RECORDS and size:
        parts = [
            Member(_text(part, "DW_AT_name"), _member_type(part, depth), _number(part, _LOCATION))
            for part in die.iter_children()
            if part.tag in ("DW_TAG_member", "DW_TAG_inheritance")
            and "DW_AT_declaration" not in part.attributes
        ]
        return _record(f"struct {name}".strip(), size, parts)
    return CType(name or die.tag.removeprefix("DW_TAG_").removesuffix("_type"), "opaque", size)


def _member_type(member: Any, depth: int) -> CType:
    return _VOID if "DW_AT_bit_size" in member.attributes else _type_of(member, depth)


def _array(die: Any, element: CType) -> CType:
    count = 1
    for axis in die.iter_children():
        count *= _number(axis, "DW_AT_count", _number(axis, "DW_AT_upper_bound", -1) + 1)
    parts = [Member(f"[{index}]", element, index * element.size) for index in range(count)]
    return _record(f"{element.name}[{count}]", count * element.size, parts)


def _record(name: str, size: int, parts: list[Member]) -> CType:
    """Opaque if it has a union, a bit-field or a vector, whose fields cannot be counted."""
    if not parts or any(part.type.kind == "opaque" for part in parts):
        return CType(name, "opaque", size)
    members = tuple(
        Member(
            f"{part.name}.{inner.name}".strip(".").replace(".[", "["),
            inner.type,
            part.offset + inner.offset,
        )
        for part in parts
        for inner in part.type.members or (Member("", part.type),)
    )
    return CType(name, "record", size, members=members)
