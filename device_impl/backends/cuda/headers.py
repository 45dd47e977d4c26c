"""Finds NVIDIA's headers, and stands in for those of the host, which NVRTC cannot read."""

import re
from functools import cache
from pathlib import Path

from kernelproof.errors import MissingCompiler

INSTALL = "`pip install 'kernelproof[cuda]'`"
PRELUDE = Path(__file__).with_name("prelude.h")

_IN_LIBCUDACXX = (
    "array",
    "bit",
    "complex",
    "concepts",
    "limits",
    "tuple",
    "type_traits",
    "utility",
)
_OF_C = (
    "assert",
    "float",
    "limits",
    "math",
    "stddef",
    "stdint",
    "stdio",
    "stdlib",
    "string",
    "time",
)
# A toolkit has these, so they must be hidden before the compiler looks for them.
_OF_HOST_LIBRARIES = ("cublas_v2.h", "cublasLt.h", "cudnn.h", "curand.h", "cuda_profiler_api.h")
_FOR_THE_HOST = re.compile(
    r"[a-z_]+|(ctype|errno|inttypes|memory|omp|pthread|stdarg|stdbool|unistd|Python)\.h"
    r"|(sys|bits|torch|ATen|c10|pybind11|nvtx3)(/[\w-]+)+\.\w+"
)


@cache
def nvidia_folders() -> list[Path]:
    """Of the runtime's headers, libcu++ and the compiler's own, in wheels or in a toolkit."""
    from cuda.pathfinder import find_nvidia_header_directory  # the extra may be missing

    folders = [find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc")]
    if not all(folders[:2]):
        raise MissingCompiler(f"needs CUDA's headers: {INSTALL}")
    return list(dict.fromkeys(Path(folder) for folder in folders if folder))


def write_stand_ins(folder: Path) -> None:
    """For the common headers. What device code uses of the empty ones is in the prelude."""
    folder.mkdir()
    for name in (*(f"{c}.h" for c in _OF_C), *(f"c{c}" for c in _OF_C), *_OF_HOST_LIBRARIES):
        (folder / name).touch()
    for name in _IN_LIBCUDACXX:
        text = f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
        (folder / name).write_text(text)


def add_stand_in(folder: Path, name: str) -> bool:
    """An empty one, if the header is known to serve host code alone."""
    if not _FOR_THE_HOST.fullmatch(name) or (folder / name).exists():
        return False
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).touch()
    return True
