"""The library functions that emulated code may call. The host carries most of them out."""

import ctypes
import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2
    expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log
    log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder remquo rint round
    roundeven scalbn sin sincos sinh sqrt tan tanh tgamma trunc
"""
_TEXT = "printf fprintf snprintf puts fputs putchar fputc fwrite fflush strlen strcmp"

FORWARDED = frozenset(
    [*_TEXT.split(), *(name + suffix for name in _MATH.split() for suffix in ("", "f"))]
)
"""Functions of the host's C library."""

REPLACED = {
    **dict.fromkeys(("memcpy", "memmove", "__memcpy_chk"), "guest_memmove"),
    **dict.fromkeys(("memcmp", "bcmp"), "guest_memcmp"),
    **dict.fromkeys(("malloc", "_Znwm", "_Znam"), "guest_malloc"),
    **dict.fromkeys(("free", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"), "guest_free"),
    **dict.fromkeys(("memset", "__memset_chk"), "guest_memset"),
    "calloc": "guest_calloc",
    "aligned_alloc": "guest_aligned_alloc",
    "posix_memalign": "guest_posix_memalign",
    "__cxa_guard_acquire": "guest_is_first_use",
    "__cxa_guard_release": "guest_mark_used",
    "__cxa_atexit": "guest_do_nothing",
}
"""Each emulator's own, which keep to the guest's memory. _Zn and _Zd are new and delete."""

STREAMS = ("stdout", "stderr")

FATAL = frozenset(
    ("abort", "exit", "__assert_fail", "__stack_chk_fail", "__cxa_allocate_exception")
)

PROVIDED = frozenset((*FORWARDED, *REPLACED, *STREAMS, *FATAL))

_REGISTERS = 8  # of each kind, for arguments
_RETURNING_LONG = re.compile("ll?(rint|round)f?|strlen|fwrite")
_RETURNING_DOUBLE = frozenset(_MATH.split())
_RETURNING_INT = (*_TEXT.split(), "ilogb", "ilogbf")
_FORMAT_PLACES = {"printf": 0, "fprintf": 1, "snprintf": 2}
_BOXED = 0xFFFFFFFF << 32  # RISC-V wants these bits above a float


def forward(name: str, machine: str, integers: Sequence[int], floats: Sequence[int]) -> int:
    """Calls the host's function with the guest's argument registers, and gives the result's bits.

    Integers and floats go in separate registers, so one call serves any function of scalars.
    """
    if machine == "riscv64" and name in _FORMAT_PLACES:
        integers, floats = _by_kind(integers, _FORMAT_PLACES[name])
    reals = struct.unpack(f"{_REGISTERS}d", struct.pack(f"{_REGISTERS}Q", *floats))
    result = _host_function(name)(*integers, *reals)
    if isinstance(result, int):
        return result % 2**64
    bits: int = struct.unpack("Q", struct.pack("d", result))[0]
    return bits if name in _RETURNING_DOUBLE else bits | _BOXED


@cache
def _host_function(name: str) -> Any:
    function = ctypes.CDLL("libm.so.6")[name]
    function.argtypes = (ctypes.c_uint64,) * _REGISTERS + (ctypes.c_double,) * _REGISTERS
    whole = ctypes.c_int if name in _RETURNING_INT else ctypes.c_double
    function.restype = ctypes.c_long if _RETURNING_LONG.fullmatch(name) else whole
    return function


def _by_kind(words: Sequence[int], place: int) -> tuple[list[int], list[int]]:
    """RISC-V passes printf's floats among the integers, and only the format tells them apart."""
    text = ctypes.string_at(words[place])
    conversions = re.findall(rb"%([^a-zA-Z%]*)[hljzt]*(.)", text)
    kinds = b"".join(b"d" * flags.count(b"*") + kind.strip(b"%") for flags, kind in conversions)
    integers, floats = list(words[: place + 1]), list[int]()
    for kind, word in zip(kinds.lower(), words[place + 1 :], strict=False):
        (floats if kind in b"aefg" else integers).append(word)
    return (integers + [0] * _REGISTERS)[:_REGISTERS], (floats + [0] * _REGISTERS)[:_REGISTERS]
