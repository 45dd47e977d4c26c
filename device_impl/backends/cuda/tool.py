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
MOST_REPORTS = 1000
"""It falls silent after so many. There is one for each thread, so printing all takes too long."""
LIBRARY_KERNELS = (
    r"^_ZN2at|^(void )?at::|at_cuda_detail|pytorch_flash|PyTorchMemEff"
    r"|cudnn|cublas|nvjet|xmma|cutlass_[0-9]|cutlass3x_"
)
"""Matches the names, mangled or not, of torch's and NVIDIA's kernels. The tools report races and
unwritten memory in these that are none of the user's doing."""

_COMMON = (
    *("--quiet", "--strip-paths=no", "--show-backtrace=device", "--report-api-errors=no"),
    f"--print-limit={MOST_REPORTS}",
    "--max-connections=1000",  # several run side by side
    "--destroy-on-device-error=kernel",  # torch may abort in a dead context, before the log is read
)
_CHECKS_SHARED_MEMORY = (2025, 4)
_FOLLOWS_EXCLUDED_WRITES = (2026, 4)


def wrapper(selector: str) -> list[str]:
    """Empty if the selector names no tool, or if there is no compute-sanitizer."""
    device, _, tool = selector.rpartition(":")  # only torch's selectors name a device
    if tool not in TOOLS or not (program := _program()):
        return []
    version = _version(program)
    options = [f"--tool={tool}", *_COMMON]
    variables = f"{LOG_VARIABLE}=/proc/$$/fd/1 {VERSION_VARIABLE}={'.'.join(map(str, version))}"
    if tool == "memcheck":
        options.append("--padding=4096")  # or a stray access may land in the next tensor
        variables += " PYTORCH_NO_CUDA_MEMORY_CACHING=1"  # or in torch's pool
    elif device and (tool != "initcheck" or version >= _FOLLOWS_EXCLUDED_WRITES):
        options.append(f"--kernel-name-exclude=regex={LIBRARY_KERNELS}")
    if tool == "initcheck":
        options.append("--check-api-memory-access=no")  # outputs are fetched, written or not
        options += ["--initcheck-address-space=all"] * (version >= _CHECKS_SHARED_MEMORY)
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
