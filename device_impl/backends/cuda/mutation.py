"""What `kernelproof mutate` must know of CUDA programs."""

import platform
import re
from collections.abc import Iterator
from pathlib import Path

from kernelproof.device_impl.runtime.launch import Program, source_text
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import scratch_folder
from kernelproof.device_impl.toolchain.compiler import Unit
from kernelproof.device_impl.toolchain.zig import Zig

PREFERRED = ()
DRIVERS_MACRO = re.compile(r"__CUDA\w+")
COPY_OPTIONS = ()
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([\w./-]+)[>"]', re.MULTILINE)


def units(_target: str, program: Program) -> Iterator[Unit]:
    """clang preprocesses it, with an empty file for each header that is not the user's."""
    options = [option for option in program.options if re.match(r"-[DIU]|[^-]", option)]
    folders = [*program.includes, *(Path(option.removeprefix("-I")) for option in options)]
    with scratch_folder() as empty:
        for name in _foreign_headers(program, folders):
            (empty / name).parent.mkdir(parents=True, exist_ok=True)
            (empty / name).touch()
        compiler = Zig(Target("CUDA C++", platform.machine(), ()))
        yield Unit(compiler, program.sources, [*options, f"-isystem{empty}"], is_cpp=True)


def _foreign_headers(program: Program, folders: list[Path]) -> Iterator[str]:
    waiting, seen = list(program.sources), set()
    while waiting:
        source = waiting.pop()
        beside = [source.parent] if isinstance(source, Path) else []
        for name in _INCLUDE.findall(source_text(source)):
            paths = ((folder / name).resolve() for folder in (*beside, *folders))
            found = next(filter(Path.is_file, paths), None)
            if found is None and ".." not in name and not name.startswith("/"):
                yield name
            elif found and found not in seen:
                seen.add(found)
                waiting.append(found)
