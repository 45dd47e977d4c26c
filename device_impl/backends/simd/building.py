"""Builds programs into shared libraries: an object for each source, then one link."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise
from pathlib import Path

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.toolchain.cache import cached
from kernelproof.device_impl.toolchain.compiler import Compiler, written
from kernelproof.device_impl.toolchain.elf import symbols_in
from kernelproof.device_impl.toolchain.inputs import Inputs

_PROBE = "kernelproof_alignment"


def is_shared_library(path: Path | Source) -> bool:
    return isinstance(path, Path) and bool(re.search(r"\.so(\.\d+)*$", path.name))


def is_prebuilt(source: Path | Source) -> bool:
    return is_shared_library(source) or (isinstance(source, Path) and source.suffix in (".o", ".a"))


def built(compiler: Compiler, program: Program, only: str = "") -> Path:
    """A program's library. With `only`, it holds just that symbol and all that this uses."""
    files = [
        source
        if isinstance(source, Path) and is_prebuilt(source)
        else compiled(compiler, program, source)
        for source in program.sources
    ]
    # The loader is to find shared libraries where the linker has found them.
    folders = [str(file.parent) for file in files if is_shared_library(file)]
    folders += [o[2:] or after for o, after in pairwise([*program.options, ""]) if o[:2] == "-L"]
    options = [word for f in folders if f.startswith("/") for word in ("-Xlinker", f"-rpath={f}")]
    options += program.options

    def link(draft: Path, inputs: Inputs) -> None:
        for file in files:
            inputs.note(file)
        pruning = []
        if only:
            draft.with_name("exports").write_text(f'{{ global: "{only}"; local: *; }};')
            pruning = [f"-Wl,--gc-sections,--version-script=exports,-u,{only}"]
        compiler.link(draft.parent, files, [*options, *pruning, f"-o{draft}"], inputs)

    return cached("simd", (compiler.key, files, options, only), ".so", link)


def alignment_in_source(compiler: Compiler, program: Program, type_name: str) -> int | None:
    """A type's alignment, as the compiler gives it in the first source that knows the name."""
    for source in filterfalse(is_prebuilt, program.sources):
        text = source.text if isinstance(source, Source) else f'#include "{source}"'
        probe = Source(f"{text}\nchar {_PROBE}[__alignof__({type_name})];", source.name)
        with suppress(BuildError):
            symbols = symbols_in(compiled(compiler, program, probe), "SHT_SYMTAB")
            return next((symbol.size for symbol in symbols if symbol.name == _PROBE), None)
    return None


def compiled(
    compiler: Compiler, program: Program, source: Path | Source, further: Sequence[str] = ()
) -> Path:
    """The object of one of a program's sources."""
    options = [
        *(f"-D{name}={body}" for name, body in program.defines),
        *(f"-I{include}" for include in program.includes),
        *program.options,
        *further,
    ]

    def compile(draft: Path, inputs: Inputs) -> None:
        path = source if isinstance(source, Path) else written(source, draft.parent)
        inputs.note(path)
        rule = draft.with_suffix(".d")
        compiler.compile(draft.parent, path, [*options, "-MD", f"-MF{rule}", f"-o{draft}"], inputs)
        if not inputs.complete:  # the build is not kept, but the run must know of the headers
            for header in _prerequisites(rule):
                inputs.note(header)

    return cached("simd", (compiler.key, source, options), ".o", compile)


def _prerequisites(rule: Path) -> list[Path]:
    """The files that a make rule names. Plain assembly leaves no rule."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ") if rule.exists() else ""
    words = re.findall(r"(?:\\.|\S)+", text.partition(": ")[2])
    return [rule.parent / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
