"""Works around a fault of qemu 7.2, which Debian 12 has.

It fails an assertion of its own at a RISC-V vector conversion that rounds towards zero, unless an
instruction with the dynamic rounding mode comes just before. C's casts compile to such conversions.
"""

import struct
from collections.abc import Iterator

from kernelproof.device_impl.backends.simd.library import Library

FIXED_IN = (8, 0)
_TRUNCATING = 0xFC03707F, 0x48031057  # the bits that tell vf[wn]cvt.rtz.*, and their values
_DYNAMIC_ROUNDING = 0xC0007053  # fcvt.w.s zero, f0, which changes no register
_DETOUR = struct.Struct("<3I4x")  # of 16 bytes, so that none crosses a page
_FARTHEST_JUMP = 1 << 20


def detours(library: Library, start: int) -> tuple[dict[int, int], bytes]:
    """By offset, the jumps that replace those conversions, and the code at `start` for them."""
    jumps, code = {}, b""
    for offset, instruction in _instructions(library):
        distance = start + len(code) - offset
        if instruction & _TRUNCATING[0] == _TRUNCATING[1] and distance < _FARTHEST_JUMP - 4:
            jumps[offset] = _jump(distance)
            code += _DETOUR.pack(_DYNAMIC_ROUNDING, instruction, _jump(-distance - 4))
    return jumps, code


def _instructions(library: Library) -> Iterator[tuple[int, int]]:
    """Those of 4 bytes, with their offsets. The others have 2."""
    for address, code in library.code():
        at = 0
        while at + 4 <= len(code):
            if code[at] & 3 == 3:
                yield address + at, int.from_bytes(code[at : at + 4], "little")
            at += 4 if code[at] & 3 == 3 else 2


def _jump(distance: int) -> int:
    """`jal zero, distance`"""
    high = (distance >> 20 & 1) << 31 | (distance >> 1 & 0x3FF) << 21
    return high | (distance >> 11 & 1) << 20 | distance & 0xFF000 | 0x6F
