"""Finds a library's functions, and reads their signatures from its debug information."""

import math
import platform
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Literal

import attrs
import numpy as np

from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.dtypes import DType

_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_DEFINITIONS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_ASSEMBLY = 0x8001  # the language of a unit that has no types
_BOOLEAN, _COMPLEX, _FLOAT = 2, 3, 4  # DWARF's encodings of base types
_INTEGERS = {_BOOLEAN: "u", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
_NORMAL, _BY_REFERENCE = 1, 4  # its calling conventions
_DEFAULTED_IN_CLASS = 1
_DEEPEST_POINTER = 4  # ends the description of a struct that points to its own kind
_FLOATS = {2: "_Float16", 4: "float", 8: "double"}
_WHOLE_NUMBERS = {1: "char", 2: "short", 4: "int", 8: "long", 16: "__int128"}
_DWARF_MACHINES = {"x64": "x86_64", "AArch64": "aarch64", "RISC-V": "riscv64"}


@attrs.frozen(eq=False, slots=False)
class CType:
    name: str
    kind: Literal["pointer", "scalar", "struct", "union", "array", "vector", "opaque"]
    size: int = 0
    scalar: np.dtype[Any] | None = None
    spelling: str = ""
    """Of a pointer or scalar, in C without any header."""
    bits: int = 0
    """Of an integer whose range is not that of a numpy type: a bit-field, bool or __int128."""
    signed: bool = False
    target: "CType | None" = None
    members: tuple["Member", ...] = ()
    alignment: int = 0
    """Only if the source gives one."""
    by_reference: bool = False
    """Whether this is a C++ class that calls pass by its address, as it has a destructor, say."""

    @cached_property
    def fields(self) -> tuple["Member", ...]:
        """The pointers and scalars in it, in order. As in C, a union takes its first member."""
        if self.kind in ("pointer", "scalar", "opaque"):
            return (Member("", self),)
        return tuple(
            attrs.evolve(
                inner,
                name=f"{member.name}.{inner.name}".strip(".").replace(".[", "["),
                offset=member.offset + inner.offset,
                shift=inner.shift if member.shift is None else member.shift,
            )
            for member in (self.members[:1] if self.kind == "union" else self.members)
            for inner in member.type.fields
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether it holds only pointers and whole scalars."""
        plain = (member.shift is None and member.type.is_plain for member in self.members)
        return self.kind not in ("union", "vector", "opaque") and all(plain)


@attrs.frozen
class Member:
    name: str
    type: CType
    offset: int = 0
    shift: int | None = None
    """For a bit-field, its first bit in the byte at `offset`."""
    alignment: int = 0


@attrs.frozen(eq=False)
class Function:
    symbol: str
    parameters: tuple[Member, ...] | None = None
    """None where the library has no debug information."""
    result: CType | None = None
    is_variadic: bool = False


POINTER = CType("void *", "pointer", 8, spelling="void *")
VOID = CType("void", "opaque")


@cache
def scalar_type(dtype: np.dtype[Any]) -> CType:
    name = "__bf16" if dtype.name == "bfloat16" else dtype.name
    name = "long double" if dtype == np.longdouble else name
    encoding = {"b": _BOOLEAN, "c": _COMPLEX, "f": _FLOAT, "i": 5, "u": 7}.get(dtype.kind, 0)
    return _base_type(name, encoding, dtype.itemsize, is_native=False)


def function_of(library: Library, entry: str) -> Function:
    """The function with this symbol, or with this name with or without its namespaces."""
    found = {}
    for name, symbol, die in _definitions(library):
        if entry == symbol:
            return _function(symbol, die)
        if f"::{name}".endswith(f"::{entry}"):
            found[symbol] = die
    if entry in library.external:
        return Function(entry)
    if len(found) == 1:
        return _function(*found.popitem())
    if found:
        raise AdapterError(f"{entry} is overloaded; name one of {', '.join(found)}")
    names = [name for name, _, _ in _definitions(library)] or library.external
    others = ", ".join(sorted(n for n in names if n and not n.startswith(("_", "std::")))[:20])
    raise BuildError(f"there is no function {entry}, or it is static; found: {others or 'none'}")


def _definitions(library: Library) -> Iterator[tuple[str, str, Any]]:
    if library.elf.get_section_by_name(".debug_info"):
        for unit in library.elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
            for die in _subprograms(unit.get_top_DIE()):
                symbol = _text(die, "DW_AT_linkage_name") or _text(die, "DW_AT_name")
                if symbol in library.offsets and _number(_declaration(die), "DW_AT_external"):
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
    value = die.attributes[attribute].value if attribute in die.attributes else default
    return int(value) if isinstance(value, int) else default  # it may be an expression


def _children(die: Any, *tags: str) -> list[Any]:
    return [child for child in die.iter_children() if child.tag.removeprefix("DW_TAG_") in tags]


def _qualified_name(die: Any) -> str:
    scope = _declaration(die).get_parent()
    name = _text(die, "DW_AT_name")
    return name if scope.tag.endswith("_unit") else f"{_qualified_name(scope)}::{name}"


def _function(symbol: str, die: Any) -> Function:
    if _number(die.cu.get_top_DIE(), "DW_AT_language") == _ASSEMBLY:
        return Function(symbol)
    if _number(die, "DW_AT_calling_convention", _NORMAL) != _NORMAL:
        raise AdapterError(f"{symbol} has a calling convention of its own, so it needs a wrapper")
    given = []
    for child in _children(die, "formal_parameter", "GNU_formal_parameter_pack"):
        given += _children(child, "formal_parameter") if child.has_children else [child]
    parameters = tuple(
        Member(_text(child, "DW_AT_name"), _type_of(child))
        for child in given
        if "DW_AT_type" in child.attributes
    )
    result = _type_of(die if "DW_AT_type" in die.attributes else _declaration(die))
    return Function(symbol, parameters, result, bool(_children(die, "unspecified_parameters")))


def _type_of(owner: Any, depth: int = 0) -> CType:
    if "DW_AT_type" not in owner.attributes or depth > _DEEPEST_POINTER:
        return VOID
    return _type(owner.get_DIE_from_attribute("DW_AT_type"), depth)


@cache
def _type(die: Any, depth: int) -> CType:
    name, size = _text(die, "DW_AT_name"), _number(die, "DW_AT_byte_size")
    if die.tag in _POINTERS:
        target = _type_of(die, depth + 1)
        return attrs.evolve(POINTER, name=f"{target.name} *".replace("* *", "**"), target=target)
    if die.tag == "DW_TAG_enumeration_type" and "DW_AT_type" not in die.attributes:
        return _base_type(name, 5, size, is_native=False)
    if die.tag in (*_QUALIFIERS, "DW_TAG_typedef", "DW_TAG_enumeration_type"):
        inner = _type_of(die, depth)
        if name and inner.kind in ("struct", "union"):
            name = _qualified_name(die)
        return attrs.evolve(inner, name=name) if name and inner is not VOID else inner
    if die.tag == "DW_TAG_base_type":
        is_native = _DWARF_MACHINES.get(die.dwarfinfo.config.machine_arch) == platform.machine()
        return _base_type(name, _number(die, "DW_AT_encoding"), size, is_native)
    if die.tag == "DW_TAG_array_type":
        return _array(die, _type_of(die, depth))
    if die.tag in _DEFINITIONS and "DW_AT_declaration" not in die.attributes:
        return _record(die, depth)
    return CType(name or die.tag.removeprefix("DW_TAG_").removesuffix("_type"), "opaque", size)


def _base_type(name: str, encoding: int, size: int, is_native: bool) -> CType:
    if name == "__bf16":
        return CType(name, "scalar", size, DType.BF16.storage, name)
    if name == "long double" and is_native:  # numpy has the host's own
        return CType(name, "scalar", size, np.dtype(np.longdouble), name)
    if encoding == _FLOAT and size in _FLOATS:
        return CType(name, "scalar", size, np.dtype(f"f{size}"), _FLOATS[size])
    if encoding == _COMPLEX and size // 2 in _FLOATS:
        part = scalar_type(np.dtype(f"f{size // 2}"))
        members = Member("real", part), Member("imag", part, part.size)
        return CType(name, "struct", size, members=members)
    if encoding in _INTEGERS and size in _WHOLE_NUMBERS and "BitInt" not in name:
        signed = _INTEGERS[encoding] == "i"
        spelling = f"{'signed' if signed else 'unsigned'} {_WHOLE_NUMBERS[size]}"
        dtype = np.dtype(f"{_INTEGERS[encoding]}{size}" if size <= 8 else object)
        bits = 1 if encoding == _BOOLEAN else 0 if size <= 8 else 8 * size
        return CType(name, "scalar", size, dtype, spelling, bits, signed)
    return CType(name, "opaque", size)


def _array(die: Any, element: CType) -> CType:
    count = math.prod(
        _number(axis, "DW_AT_count", _number(axis, "DW_AT_upper_bound", -1) + 1)
        for axis in die.iter_children()
    )
    name, size = f"{element.name}[{count}]", _number(die, "DW_AT_byte_size", count * element.size)
    if not count or size < count * element.size:
        return CType(name, "opaque", size)
    members = tuple(Member(f"[{index}]", element, index * element.size) for index in range(count))
    is_vector = "DW_AT_GNU_vector" in die.attributes
    kind: Literal["vector", "array"] = "vector" if is_vector else "array"
    return CType(name, kind, size, members=members, by_reference=element.by_reference)


def _record(die: Any, depth: int) -> CType:
    kind: Literal["union", "struct"] = "union" if die.tag == "DW_TAG_union_type" else "struct"
    parts = _children(die, "member", "inheritance")
    members = tuple(_member(p, depth) for p in parts if "DW_AT_declaration" not in p.attributes)
    if "DW_AT_calling_convention" in die.attributes:
        by_reference = _number(die, "DW_AT_calling_convention") == _BY_REFERENCE
    else:
        by_reference = any(m.type.by_reference for m in members) or _is_not_trivial(die)
    return CType(
        f"{kind} {_qualified_name(die)}".strip(),
        kind,
        _number(die, "DW_AT_byte_size"),
        members=members,
        alignment=_number(die, "DW_AT_alignment"),
        by_reference=by_reference,
    )


def _member(die: Any, depth: int) -> Member:
    name, kind = _text(die, "DW_AT_name"), _type_of(die, depth)
    offset = _number(die, "DW_AT_data_member_location")
    computed = isinstance(
        getattr(die.attributes.get("DW_AT_data_member_location"), "value", 0), list
    )
    if computed or name.startswith("_vptr"):  # only a constructor can fill in a virtual part
        return Member(name, CType("virtual table", "opaque", by_reference=True))
    if bits := _number(die, "DW_AT_bit_size"):
        from_top = (_number(die, "DW_AT_bit_offset") + 2**63) % 2**64 - 2**63  # it may be negative
        old_style = 8 * (offset + _number(die, "DW_AT_byte_size", kind.size)) - from_top - bits
        offset, shift = divmod(_number(die, "DW_AT_data_bit_offset", old_style), 8)
        return Member(name, attrs.evolve(kind, bits=bits), offset, shift)
    return Member(name, kind, offset, alignment=_number(die, "DW_AT_alignment"))


def _is_not_trivial(record: Any) -> bool:
    """The Itanium ABI's rule, by a class's own functions. clang states the result; gcc does not."""
    name = _text(record, "DW_AT_name").partition("<")[0]
    copiers = []
    for function in _children(record, "subprogram"):
        if "DW_AT_artificial" in function.attributes:
            continue
        own = _text(function, "DW_AT_name")
        deleted = "DW_AT_deleted" in function.attributes
        copies = own == name and _takes_its_own_class(function, record)
        if copies:
            copiers.append(deleted)
        provided = not deleted and _number(function, "DW_AT_defaulted") != _DEFAULTED_IN_CLASS
        if provided and (copies or own.startswith("~")):
            return True
    return bool(copiers) and all(copiers)


def _takes_its_own_class(constructor: Any, record: Any) -> bool:
    parameters = _children(constructor, "formal_parameter")
    if len(parameters) != 2:  # the first is `this`
        return False
    die, referred = parameters[1], False
    while die.tag not in _DEFINITIONS and "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
        if die.tag == "DW_TAG_pointer_type":
            return False
        referred |= die.tag in _POINTERS
    return referred and bool(die.offset == record.offset)
