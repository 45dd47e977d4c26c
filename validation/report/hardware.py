"""What a run records of its machine, to tell other hardware from a driver that went missing."""

from kernelproof.device_impl.backends import backends
from kernelproof.device_impl.backends.simd.levels import host_name, select_level
from kernelproof.errors import Unavailable


def processor() -> str:
    return host_name()


def beyond_processor() -> list[str]:
    """The targets whose instructions this processor lacks, whatever software is installed."""
    lacking = []
    for selector in backends()["simd"].selectors or ():
        try:
            select_level(selector)
        except Unavailable:
            lacking.append(f"simd:{selector}")
    return lacking
