"""The instruction sets that kernels are built for, and which of them the host runs."""

import ctypes
import mmap
import platform
import string

import attrs

from kernelproof.device_impl.runtime.processes import host_features, host_name, libc
from kernelproof.device_impl.toolchain import Target
from kernelproof.errors import Unavailable


@attrs.frozen
class Level(Target):
    """What is not in its `repr` is not in the keys of builds, so all lengths share one."""

    features: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    """What /proc/cpuinfo must list."""
    vector_bits: int | None = attrs.field(default=None, repr=False)


def _emulated_arm(title: str, architecture: str, further: str = "") -> Level:
    options = (f"-march={architecture}", "-mno-outline-atomics")
    fallback = (f"-march={architecture}{further}",) if further else ()
    return Level(title, "aarch64", options, fallback, emulated=True)


def _native_arm(emulated: Level, feature: str) -> Level:
    """A kernel that needs more than the host has is still built, and then found unsupported."""
    fallback = emulated.fallback_options or emulated.options[:1]
    return Level(
        emulated.title, "aarch64", ("-mcpu=native",), fallback, features=frozenset([feature])
    )


_V3 = frozenset(("avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"))
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

BASELINE = Level("SSE2", "x86_64", ("-march=x86-64",))
EMULATED_NEON = _emulated_arm("NEON", "armv8.2-a+fp16+dotprod+fp16fml", "+i8mm+bf16")
SVE = _emulated_arm("SVE", "armv9-a+fp16fml+i8mm+bf16")
SME = _emulated_arm("SME", "armv9-a+fp16fml+i8mm+bf16+sme+sme-f64f64+sme-i16i64", "+sme2")
RVV = Level("RVV", "riscv64", ("-march=rv64gcv_zfh_zvfh",), emulated=True)

_NATIVE = {  # the widest first
    "avx512": Level(
        "AVX-512", "x86_64", ("-march=x86-64-v4", "-mprefer-vector-width=512"), features=_V4
    ),
    "avx2": Level("AVX2", "x86_64", ("-march=x86-64-v3",), features=_V3),
    "neon": _native_arm(EMULATED_NEON, "asimd"),
}
_SCALABLE = {  # natively, and emulated
    "sve": (_native_arm(SVE, "sve"), SVE),
    "sme": (_native_arm(SME, "sme"), SME),
    "rvv": (attrs.evolve(RVV, emulated=False, features=frozenset(("zve64d", "zfh", "zvfh"))), RVV),
}
# Those of today's processors, and the longest that the architecture or qemu allows.
VECTOR_LENGTHS = {
    "sve": (128, 256, 512, 2048),
    "sme": (128, 256, 512, 2048),
    "rvv": (128, 256, 512, 1024),
}
_COMMONEST_LENGTHS = {"sve": 256, "sme": 512, "rvv": 256}
SELECTORS = (
    *sorted(_NATIVE),
    *VECTOR_LENGTHS,
    *(f"{name}{bits}" for name, lengths in VECTOR_LENGTHS.items() for bits in lengths),
)

_SET_LENGTH = {"sve": 50, "sme": 63}  # PR_SVE_SET_VL and PR_SME_SET_VL
_RETURN_VLENB = bytes.fromhex("732520c2 67800000")  # csrr a0, vlenb; ret


def beyond_processor() -> list[str]:
    emulated = ["neon"] * (platform.machine() == BASELINE.machine)
    lacking = (name for name, level in _NATIVE.items() if level.features - host_features())
    return sorted(f"simd:{name}" for name in lacking if name not in emulated)


def select_level(selector: str) -> Level:
    """The level with this name or, without one, the widest of fixed length that the host runs."""
    if (name := selector.rstrip(string.digits)) in _SCALABLE:
        return _scalable(name, int(selector.removeprefix(name) or 0))
    if selector == "neon" and platform.machine() == BASELINE.machine:
        return EMULATED_NEON
    candidates = [_NATIVE[selector]] if selector else list(_NATIVE.values())
    own = [level for level in candidates if level.machine == platform.machine()]
    if not own:
        raise Unavailable(
            f"{candidates[0].title} needs an {candidates[0].machine} host, not {platform.machine()}"
        )
    for level in own:
        missing = level.features - host_features()
        if not missing:
            return level
    raise Unavailable(f"{host_name()} has no {level.title}: it lacks {', '.join(sorted(missing))}")


def _scalable(name: str, asked: int) -> Level:
    """Without a length, a host that has the instructions takes one of its own."""
    native, emulated = _SCALABLE[name]
    bits = asked or _COMMONEST_LENGTHS[name]
    if native.machine == platform.machine() and native.features <= host_features():
        own = _ask_for_length(name, bits)
        if own == bits or not asked:
            return attrs.evolve(native, vector_bits=own)
    return attrs.evolve(emulated, vector_bits=bits)


def _ask_for_length(name: str, bits: int) -> int:
    """Gives the length that this thread, and those that it starts, have from now on."""
    if name in _SET_LENGTH:
        return 8 * (int(libc.prctl(_SET_LENGTH[name], bits // 8, 0, 0, 0)) & 0xFFFF)
    # On RISC-V a processor has one length, which only an instruction tells.
    code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(_RETURN_VLENB)
    address = ctypes.addressof(ctypes.c_char.from_buffer(code))
    return 8 * int(ctypes.CFUNCTYPE(ctypes.c_int)(address)())
