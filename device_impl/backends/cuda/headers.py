"""Finds NVIDIA's headers, and stands in for those of the host, which NVRTC cannot read."""

import re
from functools import cache
from pathlib import Path

from kernelproof.device_impl.runtime.launch import Program, source_text
from kernelproof.errors import MissingCompiler

INSTALL = "`pip install 'kernelproof[cuda]'`"
PRELUDE = Path(__file__).with_name("prelude.h")

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_IN_LIBCUDACXX = re.compile(r"array|bit|complex|concepts|limits|tuple|type_traits|utility")
_OF_THE_SYSTEM = re.compile(
    r"[a-z_]+|(sys|bits|arpa|netinet)/\w+\.h"
    r"|(assert|ctype|dirent|dlfcn|errno|fcntl|float|inttypes|limits|math|memory|mpi|omp|pthread"
    r"|signal|stdarg|stdbool|stddef|stdint|stdio|stdlib|string|time|unistd|wchar|Python)\.h"
)
_OF_A_HOST_LIBRARY = re.compile(
    r"(cublas\w*|cudnn\w*|curand|cusparse|nccl|nvml|nvToolsExt|cuda_profiler_api)\.h"
    r"|(torch|ATen|c10|pybind11|nvtx3)(/[\w-]+)+\.\w+"
)
_BROUGHT_ALONG = "#include <cuda_runtime.h>\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"


@cache
def nvidia_folders() -> list[Path]:
    """Of the runtime's headers, libcu++ and the compiler's own, in wheels or in a toolkit."""
    from cuda.pathfinder import find_nvidia_header_directory  # the extra may be missing

    folders = [find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc")]
    if not all(folders[:2]):
        raise MissingCompiler(f"needs CUDA's headers: {INSTALL}")
    return list(dict.fromkeys(Path(folder) for folder in folders if folder))


def add_stand_in(folder: Path, name: str) -> bool:
    """Whether this is a header of the host that had none. Any other could bear on device code."""
    if _IN_LIBCUDACXX.fullmatch(name):
        text = f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
    elif _OF_A_HOST_LIBRARY.fullmatch(name):
        text = _BROUGHT_ALONG
    elif _OF_THE_SYSTEM.fullmatch(name):
        text = ""  # what device code uses of it is in the prelude
    else:
        return False
    if (folder / name).exists():
        return False
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return True


def included(program: Program) -> dict[str, set[Path]]:
    """The names that the program's own files include, under any #if, with the files so named.

    A header that is not the user's has none.
    """
    named = (Path(option.removeprefix("-I")) for option in program.options if option[:2] == "-I")
    folders = [*program.includes, *named]
    files: dict[str, set[Path]] = {}
    waiting = list(program.sources)
    while waiting:
        source = waiting.pop()
        beside = [source.parent] if isinstance(source, Path) else []
        for name in _INCLUDE.findall(source_text(source)):
            paths = (folder / name for folder in (*beside, *folders))
            found = next((path.resolve() for path in paths if path.is_file()), None)
            if found not in files.setdefault(name, set()) and found:
                files[name].add(found)
                waiting.append(found)
    return files
