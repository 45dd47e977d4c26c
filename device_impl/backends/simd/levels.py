"""The instruction sets that kernels are built for, and which of them the host runs."""

import platform

import attrs

from kernelproof.device_impl.runtime.processes import host_features, host_name
from kernelproof.device_impl.toolchain import Target
from kernelproof.errors import Unavailable


@attrs.frozen
class Level(Target):
    features: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    """What /proc/cpuinfo must list."""


_V3 = frozenset(("avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"))
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

BASELINE = Level("SSE2", "x86_64", ("-march=x86-64",))
EMULATED_NEON = Level(
    "NEON", "aarch64", ("-march=armv8.2-a+fp16+dotprod+fp16fml", "-mno-outline-atomics")
)
_NATIVE = {  # the widest first
    "avx512": Level("AVX-512", "x86_64", ("-march=x86-64-v4", "-mprefer-vector-width=512"), _V4),
    "avx2": Level("AVX2", "x86_64", ("-march=x86-64-v3",), _V3),
    "neon": Level("NEON", "aarch64", ("-mcpu=native",), frozenset(("asimd",))),
}


def beyond_processor() -> list[str]:
    emulated = ["neon"] * (platform.machine() == BASELINE.machine)
    lacking = (name for name, level in _NATIVE.items() if level.features - host_features())
    return sorted(f"simd:{name}" for name in lacking if name not in emulated)


def select_level(selector: str) -> Level:
    """The level with this name or, without one, the widest that the host runs."""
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
