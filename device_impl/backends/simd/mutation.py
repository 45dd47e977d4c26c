"""What `kernelproof mutate` must know of C and C++ programs."""

import re
from collections.abc import Iterator
from pathlib import Path

from kernelproof.device_impl.backends.simd.levels import select_level
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain.compiler import CPP_SUFFIXES, Unit
from kernelproof.device_impl.toolchain.compilers import compiler_for

PREFERRED = ("simd", "simd:avx512", "simd:avx2", "simd:neon")
DRIVERS_MACRO = None
# Otherwise __FILE__, as in an assert, would make the code of each copy of a source differ.
COPY_OPTIONS = ("-fmacro-prefix-map={root}=",)
_NOT_C = re.compile(r"\.(so(\.\d+)*|[oasS])$")


def units(target: str, program: Program) -> Iterator[Unit]:
    compiler = compiler_for(select_level(target.partition(":")[2]))
    for source in program.sources:
        if not _NOT_C.search(source.name):
            yield Unit(
                compiler, [source], program.options, Path(source.name).suffix in CPP_SUFFIXES
            )
