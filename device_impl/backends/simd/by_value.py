"""What debug information leaves open about passing a struct or a vector by value."""

from collections.abc import Sequence

from kernelproof.device_impl.backends.simd import trampolines
from kernelproof.device_impl.backends.simd.building import alignment_in_source, is_prebuilt
from kernelproof.device_impl.backends.simd.signatures import CType, Member
from kernelproof.device_impl.runtime.faults import AdapterError
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.compiler import Compiler


def refuse_hidden_packing(
    compiler: Compiler, program: Program, entry: str, parameters: Sequence[Member]
) -> None:
    """Debug information does not show packing that only lowers a struct's alignment.

    That changes the struct's place in a call if the alignment seems larger than a stack slot's.
    """
    for kind in (parameter.type for parameter in parameters):
        apparent = trampolines.alignment_of(kind)
        if kind.kind in ("struct", "union") and apparent > 8 and not kind.by_reference:
            real = alignment_in_source(compiler, program, kind.name)
            if real and real < apparent:
                raise AdapterError(
                    f"{entry} takes {kind.name} by value, which is packed to an alignment of "
                    f"{real}; pass it by pointer, or through a wrapper"
                )


def refuse_mixed_bit_fields(target: Target, entry: str, passed: Sequence[CType]) -> None:
    """RISC-V passes a struct of a float and one bit-field as it does no struct of bytes."""
    for kind in passed if target.machine == "riscv64" else ():
        floats = [f for f in kind.fields if f.type.scalar and f.type.scalar.kind == "f"]
        if len(kind.fields) == 2 and floats and any(f.shift is not None for f in kind.fields):
            raise AdapterError(
                f"{entry} passes {kind.name} by value, which holds a float and a bit-field; "
                "on RISC-V that needs a wrapper"
            )


def vector_options(
    target: Target, program: Program, entry: str, passed: Sequence[CType]
) -> tuple[str, ...]:
    """The options with which a trampoline passes wide vectors as the function takes them."""
    vectors = trampolines.wide_vectors(passed) if target.machine == "x86_64" else []
    if not vectors:
        return ()
    if not any(map(is_prebuilt, program.sources)):
        return tuple(option for option in program.options if option.startswith("-m"))
    for vector in vectors:  # an intrinsic's type is of no use without its instructions
        if not vector.name.startswith(("__m256", "__m512")):
            raise AdapterError(
                f"how {entry} passes a {vector.name} depends on the options that it was built "
                "with; it needs a wrapper"
            )
    return ("-mavx512f",) if any(v.name.startswith("__m512") for v in vectors) else ()
