"""The library functions that emulated code may call. The host carries them out."""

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
"""Functions of emulator.c, which keep to the guest's memory. _Zn and _Zd are new and delete."""

STREAMS = ("stdout", "stderr")

FATAL = frozenset(
    ("abort", "exit", "__assert_fail", "__stack_chk_fail", "__cxa_allocate_exception")
)
