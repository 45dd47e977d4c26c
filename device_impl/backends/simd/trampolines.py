"""Writes the C function that makes a call, so that the compiler applies the calling convention.

A trampoline takes one block of memory. That holds the trampoline's own address and the function's,
then room for the result, then the arguments, each of which starts at a multiple of 8 bytes.
"""

from collections.abc import Iterator, Sequence

from kernelproof.device_impl.backends.simd.signatures import VOID, CType, Member
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Source

SYMBOL = "trampoline"
RESULT_OFFSET = 16
STRUCT_ALIGNMENT = 64  # of a block or a struct; enough for a member that is a vector
_RETURNED_IN_MEMORY = 128  # no convention returns a struct of this many bytes in registers
_WIDE_VECTORS = {32: "__AVX__", 64: "__AVX512F__"}  # without these, x86 passes them in memory


def slot_size(kind: CType) -> int:
    return kind.size + -kind.size % 8


def trampoline(
    entry: str,
    parameters: Sequence[Member],
    result: CType,
    is_variadic: bool,
    keywords: tuple[str, str] = ("", ""),
) -> Source:
    """It has none of the kernel's names in it, so functions of one shape share a build.

    `keywords` are those of the trampoline and of the function's type, which SME code may need.
    """
    passed = [parameter.type for parameter in parameters]
    for kind in passed if result is VOID else (*passed, result):
        if unknown := next((part for part in _parts(kind) if part.kind == "opaque"), None):
            holding = "" if unknown is kind else f", which holds a {unknown.name}"
            verb = "takes" if kind in passed else "returns"
            raise AdapterError(f"{entry} {verb} a {kind.name}{holding}; that needs a wrapper")
    types = _Typedefs()
    lines, declared, arguments = [], [], []
    offset = RESULT_OFFSET + slot_size(result)
    for number, kind in enumerate(passed):
        name = types.name(kind)
        lines.append(
            f"{name} a{number}; __builtin_memcpy(&a{number}, block + {offset}, {kind.size});"
        )
        declared.append(name + "*" * kind.by_reference)
        arguments.append("&" * kind.by_reference + f"a{number}")
        offset += slot_size(kind)
    returned = "void" if result is VOID else types.name(result)
    if result.by_reference:
        size = max(result.size, _RETURNED_IN_MEMORY)
        returned = types.bytes(size, alignment_of(result))
    prototype = ", ".join([*declared, "..."] if is_variadic and declared else declared) or "void"
    types.lines.append(f"typedef {returned} function({prototype}) {keywords[1]};")
    call = f"(*(function **)(block + 8))({', '.join(arguments)})"
    if result is VOID:
        lines.append(f"{call};")
    else:
        lines.append(f"{returned} result = {call};")
        lines.append(f"__builtin_memcpy(block + {RESULT_OFFSET}, &result, {result.size});")
    start = f'void call(char *) __asm__("{SYMBOL}");\n{keywords[0]} void call(char *block) {{'
    text = "\n".join([*types.lines, start, *lines, "}"])
    return Source(text, "trampoline.cpp" if types.needs_cpp else "trampoline.c")


def wide_vectors(kinds: Sequence[CType]) -> list[CType]:
    """The vectors in these whose passing on x86 depends on the options of the function's build."""
    passed = (part for kind in kinds if not kind.by_reference for part in _parts(kind))
    return [part for part in passed if part.kind == "vector" and part.size in _WIDE_VECTORS]


def _parts(kind: CType) -> Iterator[CType]:
    yield kind
    for member in kind.members[:1] if kind.kind in ("array", "vector") else kind.members:
        yield from _parts(member.type)


def alignment_of(kind: CType) -> int:
    if kind.kind in ("pointer", "scalar", "vector"):
        return kind.size
    return max(kind.alignment, 1, *(_member_alignment(kind, m) for m in kind.members))


def _member_alignment(record: CType, member: Member) -> int:
    """Debug information does not say what is packed, but the offsets and the size show it."""
    taken = (m for m in record.members if m.shift is None)
    packed = [m.offset & -m.offset for m in taken if m.offset % alignment_of(m.type)]
    return min(
        member.alignment or alignment_of(member.type), record.size & -record.size or 1, *packed
    )


class _Typedefs:
    """Declares types anew, and has the compiler confirm that they are laid out as described."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.needs_cpp = False

    def name(self, kind: CType) -> str:
        if kind.spelling:
            return kind.spelling
        if kind.by_reference:
            return self.bytes(kind.size, alignment_of(kind))
        if kind.kind == "array":
            return self._define(self.name(kind.members[0].type), f"[{len(kind.members)}]")
        if kind.kind == "vector":
            if macro := _WIDE_VECTORS.get(kind.size):
                self.lines.append(f"#if __x86_64__ && !{macro}\n#error\n#endif")
            lane = self.name(kind.members[0].type)
            return self._define(lane, f"__attribute__((vector_size({kind.size})))")
        return self._record(kind)

    def bytes(self, size: int, alignment: int) -> str:
        return self._define(f"struct __attribute__((aligned({alignment}))) {{ char b[{size}]; }}")

    def _record(self, kind: CType) -> str:
        self.needs_cpp |= bool(kind.size) and not kind.members  # in C it would have no size
        body: list[str] = []
        offsets, end = [], 0
        for member in kind.members:
            start, size = member.offset, member.type.size
            alignment = _member_alignment(kind, member)
            if member.shift is not None:
                # To both conventions, bit-fields are as good as the bytes that they lie in.
                stop = start + -(-(member.shift + member.type.bits) // 8)
                start = end if start // 8 <= (end - 1) // 8 else start
                if stop <= start:
                    continue
                size, alignment = stop - start, 1
                name = self._define("unsigned char", f"[{size}]")
            elif not member.type.fields and any(
                other is not member and other.offset == start for other in kind.members
            ):
                continue  # an empty base takes no room
            else:
                name = self.name(member.type)
            while end + -end % alignment < start and alignment < kind.size:
                alignment *= 2
            body.append(f"{name} m{len(body)} __attribute__((packed, aligned({alignment})));")
            offsets.append(start)
            end = 0 if kind.kind == "union" else start + size
        aligned = f"__attribute__((aligned({alignment_of(kind)})))"
        name = self._define(f"{kind.kind} {aligned} {{ {' '.join(body)} }}")
        checks = [f"__builtin_offsetof({name}, m{n}) == {at}" for n, at in enumerate(offsets)]
        self._define(
            "char", f"[{' && '.join([f'sizeof({name}) == {kind.size}', *checks])} ? 1 : -1]"
        )
        return name

    def _define(self, before: str, after: str = "") -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"typedef {before} {name} {after};")
        return name
