"""Tells an instruction that this device lacks from a trap or garbage, by its encoding."""

import ctypes
import platform
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from kernelproof.device_impl.backends.simd.levels import SME, SVE, Level
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.qemu_command import INSTALL_QEMU
from kernelproof.device_impl.runtime.processes import host_features, host_name
from kernelproof.errors import MissingFeature


class _Feature(NamedTuple):
    title: str
    flag: str
    """Its name in /proc/cpuinfo."""
    found_on: str


def _arm(title: str, flag: str, found_on: str) -> _Feature:
    return _Feature(title, flag, f"simd:neon on {found_on}")


_SVE = _Feature("SVE", "sve2", "simd:sve")
_SME = _Feature("SME", "sme2", "simd:sme")
_NEWER_SVE = _Feature("an extension of SVE2, such as SVE2.1", "sve2p1", "qemu 10.1")
_SME2 = _Feature("SME2 or a later extension", "sme2p1", "qemu 10.1")
_I8MM = _arm("I8MM", "i8mm", "Neoverse V1 (AWS Graviton 3)")
_BF16 = _arm("BF16", "bf16", "Neoverse V1 (AWS Graviton 3)")
_DOTPROD = _arm("DotProd", "asimddp", "Neoverse N1 (AWS Graviton 2)")
_MOPS = _arm("MOPS", "mops", "an Armv8.8 or Armv9.3 core")
_CSSC = _arm("CSSC", "cssc", "an Armv8.9 or Armv9.4 core")
_ARM = (  # the bits that tell an instruction, and their values
    (0x1E000000, 0x04000000, _SVE),
    (0x9E000000, 0x80000000, _SME),
    (0xFFFFF8FF, 0xD503407F, _SME),  # smstart, smstop
    (0xDFE0F400, 0x4E80A400, _I8MM),  # smmla, ummla, usmmla
    (0xBFE0FC00, 0x0E809C00, _I8MM),  # usdot
    (0xBF40F400, 0x0F00F000, _I8MM),  # usdot and sudot by element
    (0xBF60FC00, 0x2E40FC00, _BF16),  # bfdot, bfmlal
    (0xBF40F400, 0x0F40F000, _BF16),  # the same by element
    (0xFFE0FC00, 0x6E40EC00, _BF16),  # bfmmla
    (0xFFFFFC00, 0x1E634000, _BF16),  # bfcvt
    (0xBFFFFC00, 0x0EA16800, _BF16),  # bfcvtn
    (0x9FE0FC00, 0x0E809400, _DOTPROD),
    (0x9FC0F400, 0x0F80E000, _DOTPROD),
    (0xFB200C00, 0x19000400, _MOPS),
    (0x7FE0F000, 0x1AC06000, _CSSC),  # minima and maxima
    (0x7FF00000, 0x11C00000, _CSSC),  # the same with an immediate
    (0x7FFFF800, 0x5AC01800, _CSSC),  # ctz, cnt
    (0x7FFFFC00, 0x5AC02000, _CSSC),  # abs
)


def _riscv(title: str, found_on: str = "qemu 8.2") -> _Feature:
    return _Feature(title, title.lower(), found_on)


_ZVBB = _riscv("Zvbb")
_VENDORS = _riscv("a vendor's extension", "simd:rvv on that vendor's processor")
_RISCV = (
    (0xFC00307F, 0x04000057, _ZVBB),  # vandn
    (0xF800307F, 0x50000057, _ZVBB),  # vror, vrol
    (0xF800707F, 0x50003057, _ZVBB),  # vror by an immediate
    (0xFC00307F, 0xD4000057, _ZVBB),  # vwsll
    (0xFC00707F, 0xD4003057, _ZVBB),  # the same by an immediate
    (0xFC0C707F, 0x48042057, _ZVBB),  # vbrev, vrev8, vclz, vctz, vcpop
    (0xF800307F, 0x30002057, _riscv("Zvbc")),
    (0xFC07F07F, 0x48069057, _riscv("Zvfbfmin")),
    (0xFC00307F, 0xEC001057, _riscv("Zvfbfwma")),
    (0x0000007F, 0x00000077, _riscv("Zvkn")),  # and the other ciphers
    (0xFE00507F, 0x0E005033, _riscv("Zicond")),
    (0xF9F0707F, 0xF0100053, _riscv("Zfa")),  # fli
    (0xF800607F, 0x28002053, _riscv("Zfa")),  # fminm, fmaxm
    (0xF9E0007F, 0x40400053, _riscv("Zfa")),  # fround
    (0xF800607F, 0xA0004053, _riscv("Zfa")),  # fleq, fltq
    (0x0000F003, 0x00008000, _riscv("Zcb")),  # loads and stores
    (0x0000FC43, 0x00009C41, _riscv("Zcb")),  # arithmetic
    (0x0000005F, 0x0000000B, _VENDORS),
    (0x0000005F, 0x0000005B, _VENDORS),
)

_ZEN_4 = "simd:avx512 on AMD Zen 4 or Intel Sapphire Rapids"
_SAPPHIRE_RAPIDS = "simd:avx512 on Intel Sapphire Rapids"
_AVX512 = _Feature("AVX-512", "avx512f", _ZEN_4)
_AVX512_FP16 = _Feature("AVX-512 FP16", "avx512_fp16", _SAPPHIRE_RAPIDS)
_AVX512_BF16 = _Feature("AVX-512 BF16", "avx512_bf16", _ZEN_4)
_VBMI = _Feature("AVX-512 VBMI", "avx512vbmi", _ZEN_4)
_GFNI = _Feature("GFNI", "gfni", _ZEN_4)
_AMX = _Feature("AMX", "amx_tile", _SAPPHIRE_RAPIDS)
_VNNI_INT8 = _Feature("AVX-VNNI-INT8", "avx_vnni_int8", "simd:avx2 on Intel Arrow Lake")
_NE_CONVERT = _Feature("AVX-NE-CONVERT", "avx_ne_convert", "simd:avx2 on Intel Arrow Lake")
_ANY = range(4)
# The opcode map, the implied prefixes (none, 66, F3, F2) and the opcodes, in hex.
_EVEX = (
    (2, [1], "50 51 52 53", _Feature("AVX-512 VNNI", "avx512_vnni", _ZEN_4)),
    (2, [2, 3], "52 72", _AVX512_BF16),
    (2, [1], "75 7d 83 8d", _VBMI),
    (2, [1], "62 63 70 71 72 73", _Feature("AVX-512 VBMI2", "avx512_vbmi2", _ZEN_4)),
    (3, [1], "70 71 72 73", _Feature("AVX-512 VBMI2", "avx512_vbmi2", _ZEN_4)),
    (2, [1], "54 8f", _Feature("AVX-512 BITALG", "avx512_bitalg", _ZEN_4)),
    (2, [1], "55", _Feature("AVX-512 VPOPCNTDQ", "avx512_vpopcntdq", _ZEN_4)),
    (2, [1], "b4 b5", _Feature("AVX-512 IFMA", "avx512ifma", _ZEN_4)),
    (2, [1], "cf", _GFNI),
    (3, [1], "ce cf", _GFNI),
    (3, [0, 2], "08 0a 26 27 56 57 66 67 c2", _AVX512_FP16),
)
_VEX = (
    (2, [1], "50 51 52 53", _Feature("AVX-VNNI", "avx_vnni", "simd:avx2 on Intel Alder Lake")),
    (2, [0, 2, 3], "50 51", _VNNI_INT8),
    (2, [0, 1, 2], "d2 d3", _VNNI_INT8._replace(title="AVX-VNNI-INT16", flag="avx_vnni_int16")),
    (2, [1], "b4 b5", _VNNI_INT8._replace(title="AVX-IFMA", flag="avx_ifma")),
    (2, _ANY, "72 b0 b1", _NE_CONVERT),
    (2, _ANY, "49 4b 5c 5e", _AMX),
    (2, [1], "cf", _GFNI),
    (3, [1], "ce cf", _GFNI),
    (2, [1], "dc dd de df", _Feature("VAES", "vaes", _ZEN_4)),
    (3, [1], "44", _Feature("VPCLMULQDQ", "vpclmulqdq", _ZEN_4)),
    (1, _ANY, "41 42 44 45 46 47 4a 4b 90 91 92 93 98 99", _AVX512),  # mask registers
    (3, [1], "30 31 32 33", _AVX512),
)
_HALF_MAPS = (5, 6)
_ADDRESS_PREFIXES = b"\x2e\x3e\x64\x65\x67"


def needs_qemu(library: Library) -> bool:
    """Whether NEON code holds an instruction of I8MM or BF16, which unicorn lacks."""
    code = [np.frombuffer(data, "<u4", len(data) // 4) for _, data in library.code()]
    newer = [(mask, value) for mask, value, feature in _ARM if feature in (_I8MM, _BF16)]
    return any(np.any(words & mask == value) for words in code for mask, value in newer)


def missing_on_unicorn(address: int) -> MissingFeature | None:
    feature = _feature("aarch64", ctypes.c_uint32.from_address(address).value)
    if feature in (_I8MM, _BF16):
        return MissingFeature(
            f"needs {feature.title}, which takes qemu 7.2 or later to emulate: {INSTALL_QEMU}"
        )
    return _missing(feature, "the emulator") if feature else None


def missing_on_qemu(instruction: int, level: Level, qemu: str) -> MissingFeature | None:
    """For an instruction that is illegal there in any mode."""
    feature = _feature(level.machine, instruction)
    if feature in (_SVE, _SME) and level.title == SME.title:
        return _missing(_SME2, qemu)
    if feature is _SVE and level.title == SVE.title:
        return _missing(_NEWER_SVE, qemu)
    lacking = f"simd:{level.title.lower()}" if feature in (_SVE, _SME) else qemu
    return _missing(feature, lacking) if feature else None


def missing_on_host(address: int) -> MissingFeature | None:
    """For the instruction at this address, which the host has refused."""
    if platform.machine() == "x86_64":
        features = _x86_features(address)
    else:
        features = [_feature(platform.machine(), ctypes.c_uint32.from_address(address).value)]
    lacking = next((f for f in features if f and f.flag not in host_features()), None)
    return _missing(lacking, host_name()) if lacking else None


def _missing(feature: _Feature, device: str) -> MissingFeature:
    return MissingFeature(f"needs {feature.title}, which {device} lacks; {feature.found_on} has it")


def _feature(machine: str, instruction: int) -> _Feature | None:
    table = _ARM if machine == "aarch64" else _RISCV
    return next((feature for mask, value, feature in table if instruction & mask == value), None)


def _x86_features(address: int) -> list[_Feature | None]:
    """All that an instruction needs, the most particular first."""
    code = ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8))  # read no further than needed
    while code[0] in _ADDRESS_PREFIXES:
        address += 1
        code = ctypes.cast(address, type(code))
    if code[0] == 0x62 and code[1] & 15 in (1, 2, 3, *_HALF_MAPS) and code[2] & 4:
        half = _AVX512_FP16 if code[1] & 15 in _HALF_MAPS else None
        return [half or _listed(_EVEX, code[1] & 15, code[2] & 3, code[4]), _AVX512]
    if code[0] == 0xC4:
        return [_listed(_VEX, code[1] & 31, code[2] & 3, code[3])]
    if code[0] == 0xC5:
        return [_listed(_VEX, 1, code[1] & 3, code[2])]
    return []


def _listed(
    table: Sequence[tuple[int, Container[int], str, _Feature]], page: int, prefix: int, opcode: int
) -> _Feature | None:
    for own_page, prefixes, opcodes, feature in table:
        if page == own_page and prefix in prefixes and opcode in bytes.fromhex(opcodes):
            return feature
    return None
