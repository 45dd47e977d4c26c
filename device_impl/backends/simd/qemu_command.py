"""Finds qemu-user, and words the processor that it is to emulate."""

import re
import shutil
import subprocess
from typing import NamedTuple

from kernelproof.device_impl.backends.simd.levels import RVV, SME, Level
from kernelproof.errors import Unavailable

INSTALL_QEMU = "install the system's package qemu-user, as with `apt install qemu-user`"
_OLDEST = (7, 2)  # the first with all of SME, RVV 1.0 and its agnostic elements
_RISCV_MAX = (8, 2)  # the first with a RISC-V processor that has every extension


class QemuMissing(Unavailable):
    """There is none, or it is too old."""


class QemuCommand(NamedTuple):
    words: list[str]
    title: str
    version: tuple[int, ...]


def qemu_command(level: Level) -> QemuCommand:
    name = f"qemu-{level.machine}"
    program = shutil.which(name) or shutil.which(f"{name}-static")
    if not program:
        raise QemuMissing(f"{level.title} is emulated here, by {name}: {INSTALL_QEMU}")
    version = _version(program)
    title = f"qemu {'.'.join(map(str, version))}"
    if version < _OLDEST:
        raise QemuMissing(f"{level.title} needs qemu 7.2 or later, and {program} is {title}")
    return QemuCommand([program, "-cpu", ",".join(_processor(level, version))], title, version)


def _version(program: str) -> tuple[int, ...]:
    try:
        told = subprocess.run([program, "-version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unavailable(f"{program} does not run: {error}") from None
    if not (found := re.search(r"version (\d+)\.(\d+)", told.stdout)):
        raise Unavailable(f"{program} does not tell its version")
    return tuple(map(int, found.groups()))


def _processor(level: Level, version: tuple[int, ...]) -> list[str]:
    if not level.vector_bits:
        return ["max", "sve=off", "sme=off"]
    length = level.vector_bits // 8
    if level.title == RVV.title:
        model = "max" if version >= _RISCV_MAX else "rv64,v=true,Zfh=true"
        # Elements that an instruction need not keep are overwritten, as some processors do.
        agnostic = "rvv_ta_all_1s=true,rvv_ma_all_1s=true"
        return [model, f"vlen={level.vector_bits}", "elen=64", "vext_spec=v1.0", agnostic]
    if level.title == SME.title:
        # As on real processors, vectors have another length outside streaming mode, and most of
        # NEON is illegal within it.
        outside = 32 if length == 16 else 16
        lengths = f"sme-default-vector-length={length},sve-default-vector-length={outside}"
        return ["max", lengths, "sme_fa64=off"]
    return ["max", f"sve-default-vector-length={length}", "sme=off"]
