"""Raises llvmpipe's cap on loops, so that a long loop ends rightly and an endless one times out.

llvmpipe silently ends a shader's loops after 65,535 passes in all, and has no setting for that.
It writes the number into each shader through LLVM's C API, where `loop_cap.c` replaces it. That
has no effect if Mesa has LLVM linked into it, which `TRIAL` shows.
"""

import ctypes
import os
import platform
from pathlib import Path

from kernelproof.device_impl.runtime.launch import Source
from kernelproof.device_impl.toolchain import Target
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


def raise_cap() -> bool:
    """Call this before Mesa is loaded. False if there is no compiler to do it with."""
    source = Source(Path(__file__).with_suffix(".c").read_text(), "loop_cap.c")
    try:
        compiler = Zig(Target("this machine", platform.machine(), ()))
        ctypes.CDLL(str(compiler.helper_library(source, [f"-DCAP={RAISED}"])), os.RTLD_GLOBAL)
    except MissingCompiler:
        return False
    return True
