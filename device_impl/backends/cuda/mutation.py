"""What `kernelproof mutate` must know of CUDA programs."""

import platform
import re
from collections.abc import Iterator

from kernelproof.device_impl.backends.cuda.headers import included
from kernelproof.device_impl.runtime.launch import Program
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import scratch_folder
from kernelproof.device_impl.toolchain.compiler import Unit
from kernelproof.device_impl.toolchain.zig import Zig

PREFERRED = ()
DRIVERS_MACRO = re.compile(r"__CUDA\w+")
COPY_OPTIONS = ()


def units(_target: str, program: Program) -> Iterator[Unit]:
    """clang preprocesses it, with an empty file for each header that is not the user's."""
    options = [option for option in program.options if re.match(r"-[DIU]|[^-]", option)]
    with scratch_folder() as empty:
        for name, files in included(program).items():
            if not files and (stand_in := (empty / name).resolve()).is_relative_to(empty.resolve()):
                stand_in.parent.mkdir(parents=True, exist_ok=True)
                stand_in.touch()
        compiler = Zig(Target("CUDA C++", platform.machine(), ()))
        yield Unit(compiler, program.sources, [*options, f"-isystem{empty}"], is_cpp=True)
