"""Finds the state in which an SME function must be called. Debug information does not tell it."""

import re
from itertools import filterfalse
from pathlib import Path

from kernelproof.device_impl.backends.simd.building import compiled, is_prebuilt
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain.compiler import Compiler

_STREAMING = "aarch64_pstate_sm_enabled"
_SHARED_STATE = re.compile(r'"aarch64_(?:in|out|inout|preserves)_(za|zt0)"')


def streaming_keywords(clang: Compiler, program: Program, symbol: str) -> tuple[str, str]:
    """What the function's caller must be declared with, and what follows the function's type.

    Both are empty for a function that turns SME on by itself, as one in assembly must.
    """
    for source in filterfalse(is_prebuilt, program.sources):
        if Path(source.name).suffix in (".S", ".s"):
            continue
        text = compiled(clang, program, source, ("-S", "-emit-llvm", "-O0", "-g0")).read_text()
        if found := re.search(rf"^define .*@{re.escape(symbol)}\(.* (#\d+)", text, re.MULTILINE):
            attributes = text.partition(f"\nattributes {found[1]} = ")[2].partition("\n")[0]
            shared = ", ".join(f'"{state}"' for state in _SHARED_STATE.findall(attributes))
            mode = "__arm_streaming" * (_STREAMING in attributes)
            return (
                (f"__arm_new({shared})", f"{mode} __arm_inout({shared})") if shared else ("", mode)
            )
    return "", ""
