"""What `kernelproof mutate` must know of OpenCL programs."""

import platform
import re
from collections.abc import Iterator

from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.compiler import Unit
from kernelproof.device_impl.toolchain.zig import Zig

PREFERRED = ()
DRIVERS_MACRO = re.compile(r"__\w+|cl_\w+|CL_\w+|FP_FAST_\w+")
COPY_OPTIONS = ()


def units(_target: str, program: Program) -> Iterator[Unit]:
    options = [option for option in program.options if re.match(r"-[DIU]|[^-]", option)]
    yield Unit(Zig(Target("OpenCL C", platform.machine(), ("-undef",))), program.sources, options)
