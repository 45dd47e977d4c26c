"""Finds compute-sanitizer, and gives the command that runs a worker under it."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
"""Each is the selector of a device, on which kernels run under that tool."""
LOG_VARIABLE = "KERNELPROOF_SANITIZER_LOG"
VERSION_VARIABLE = "KERNELPROOF_SANITIZER_VERSION"

_COMMON = (
    *("--quiet", "--strip-paths=no", "--show-backtrace=device", "--report-api-errors=no"),
    "--max-connections=1000",  # several run side by side
    "--print-limit=10",  # the first report ends the worker
)
_OWN = {
    "memcheck": ("--padding=4096",),  # or a stray access may land in the next tensor
    "initcheck": ("--check-api-memory-access=no",),  # outputs are fetched, written or not
}
_CHECKS_SHARED_MEMORY = (2025, 4)


def wrapper(selector: str) -> list[str]:
    """Empty if the selector names no tool, or if there is no compute-sanitizer."""
    tool = selector.rpartition(":")[2]
    if tool not in TOOLS or not (program := _program()):
        return []
    version = _version(program)
    options = [f"--tool={tool}", *_COMMON, *_OWN.get(tool, ())]
    if tool == "initcheck" and version >= _CHECKS_SHARED_MEMORY:
        options.append("--initcheck-address-space=all")
    # The worker reads the tool's output, and sees torch's temporaries as separate allocations.
    variables = (
        f"{LOG_VARIABLE}=/proc/$$/fd/1 {VERSION_VARIABLE}={'.'.join(map(str, version))} "
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1"
    )
    return ["/bin/sh", "-c", f'export {variables}; exec "$@"', "sh", program, *options]


def _program() -> str | None:
    """The newest, since each release has fewer false reports. Older wheels are incomplete."""
    toolkits = filter(None, [*map(os.getenv, ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda"])
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits)]
    folders += (f"{packages}/nvidia/cu13/compute-sanitizer" for packages in sys.path)
    found = (shutil.which("compute-sanitizer", path=folder) for folder in folders)
    return max(filter(None, found), key=_version, default=None)


@cache
def _version(program: str) -> tuple[int, ...]:
    text = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"Version (\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()
