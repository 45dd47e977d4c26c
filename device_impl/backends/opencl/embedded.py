"""The PoCL wheel, with the two repairs that it needs. Its installed files stay untouched."""

import contextlib
import ctypes
import importlib.util
import os
from functools import cache
from pathlib import Path

from kernelproof.device_impl.backends.opencl.loader import cl, wheel_devices
from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache
from kernelproof.device_impl.runtime.processes import libc
from kernelproof.device_impl.toolchain.cache import using_cache

_LINKER = """#!/bin/sh
for argument; do
    shift
    case $argument in -l* | -L*) ;; *) set -- "$@" "$argument" ;; esac
done
exec "$KERNELPROOF_ZIG" ld.lld "$@"
"""

# PoCL links the library of built-in functions for the widest of these that the host has.
_CPU_OF_LIBRARY = {"avx512f": "skylake-avx512", "avx2": "haswell", "avx": "sandybridge"}
_DEVICE_RECORD_WORDS = 128  # the CPU's name is word 80 of PoCL 3.0's much longer device record


@cache
def devices() -> list[cl.Device]:
    found = wheel_devices("pocl-binary-distribution", "libpocl*.so")
    for device in found:
        _provide_linker()
        _match_cpu_to_library(device)
    return found


def _provide_linker() -> None:
    """The wheel runs `ld` with libraries from development packages, and aborts if that fails.

    Kernels need none of those libraries, so a script drops them and calls zig's linker.
    """
    zig = importlib.util.find_spec("ziglang")
    if zig is None or zig.origin is None:
        return
    script = pocl_cache().folder / "ld"
    with using_cache(script.parents[2]):
        script.write_text(_LINKER)
        script.chmod(0o700)
    os.environ["KERNELPROOF_ZIG"] = str(Path(zig.origin).with_name("zig"))
    os.environ["PATH"] = os.pathsep.join([str(script.parent), *os.get_exec_path()])


def _match_cpu_to_library(device: cl.Device) -> None:
    """The wheel's LLVM misjudges CPUs newer than itself.

    It takes a Zen 4 for a Zen 3, whose code passes wide vectors to the AVX-512 library wrongly,
    and a Zen 5 for "generic", for which it compiles nothing. This build has no setting for the
    CPU, so the name is replaced in the device's record.
    """
    guessed = device.version.rpartition("linux-gnu-")[2]
    flags = Path("/proc/cpuinfo").read_text().split()
    if guessed != "generic" and not (guessed.startswith("znver") and "avx512f" in flags):
        return
    right = next((cpu for flag, cpu in _CPU_OF_LIBRARY.items() if flag in flags), "x86-64")
    libc.strdup.restype = ctypes.c_size_t
    record = (ctypes.c_size_t * _DEVICE_RECORD_WORDS).from_address(device.int_ptr)
    wanted = guessed.encode() + b"\0"
    # Read through a file, a word that is no pointer gives an error instead of a crash.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        for index, word in enumerate(record):
            with contextlib.suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), len(wanted), word) == wanted:
                    record[index] = libc.strdup(right.encode())
