"""Raises llvmpipe's cap on loops, so that a long loop ends rightly and an endless one times out.

llvmpipe silently ends a shader's loops after 65,535 passes in all, and has no setting for that.
It writes the number into each shader through LLVM's C API, where `loop_cap.c` replaces it. That
has no effect if Mesa has LLVM linked into it, which `TRIAL` shows.
"""

import ctypes
import os
import platform
from pathlib import Path

from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import cached
from kernelproof.device_impl.toolchain.zig import Zig
from kernelproof.errors import MissingCompiler

USUAL = 65_535
RAISED = 2**31 - 1  # the counter is an int

TRIAL = """layout(local_size_x = 1) in;
layout(std430, binding = 1) buffer Count { int count; };
uniform int passes;
void main() {
    int pass = 0;
    while (pass < passes) ++pass;
    if (pass > passes) count = pass;
}
"""
_SOURCE = Path(__file__).with_suffix(".c")


def raise_cap() -> bool:
    """Call this before Mesa is loaded. False if there is no compiler to do it with."""
    key = _SOURCE.read_text(), RAISED, platform.machine()
    try:
        ctypes.CDLL(str(cached("runtime", key, ".library", _build)), os.RTLD_GLOBAL)
    except MissingCompiler:
        return False
    return True


def _build(library: Path, _inputs: object) -> None:
    compiler, folder = Zig(Target("this machine", platform.machine(), ())), library.parent
    compiler.compile(folder, _SOURCE, [f"-DCAP={RAISED}", "-ocap.o"])
    compiler.link(folder, [folder / "cap.o"], [f"-o{library}"])
