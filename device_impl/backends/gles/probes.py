"""Code that is added to a shader, and the reading of what it finds.

A block is bound together with the canaries after its tensor, so on every device `length()` is
rewritten not to count them. A software renderer also gets probes for two things that it hides:

- It drops a write outside a buffer and reads 0 there, so each index of an open array is checked.
- llvmpipe caps the passes of all of an invocation's loops together (see `loop_cap`). From then on
  every loop ends after one pass, so one more loop after the shader's `main` shows the cap.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.backends.gles.buffers import GlBuffer
from kernelproof.device_impl.backends.gles.interface import Block, top_level
from kernelproof.device_impl.backends.gles.source import Listing

EXTENTS = "kp_extents"
"""A uniform with two numbers for each open array: its `length()`, and how far it may be indexed."""

_INDEX_CHECK = """
highp ivec2 kp_stray = ivec2(-1);
highp int kp_checked(highp int kp_array, highp int kp_index) {
    bool kp_inside = kp_index >= 0 && kp_index < kp_extents[kp_array].y;
    kp_stray = kp_inside ? kp_stray : ivec2(kp_array, kp_index);
    return kp_index;
}
"""
_MAIN = """
layout(std430, binding = %d) buffer KpFindings {
    highp int kp_passes, kp_capped, kp_stray_array, kp_stray_index;
};
void main() {
    kp_main();
    highp int kp_pass = 0;
    while (kp_pass < kp_passes) ++kp_pass;
    if (kp_pass < kp_passes) kp_capped = 1;
    if (kp_stray.x >= 0 && atomicCompSwap(kp_stray_array, -1, kp_stray.x) == -1) {
        kp_stray_index = kp_stray.y;
    }
}
"""
# The last loop's passes come from memory, so that it cannot be unrolled; 4 allow for a peeled one.
_NOTHING_FOUND = np.array([4, 0, -1, 0], np.int32)


def rewritten(
    expanded: Listing, arrays: Sequence[Block], probe_binding: int | None
) -> Listing | None:
    """A preprocessed shader with the additions, or None if it needs none."""
    source, parts = str(expanded), []
    for text, is_function in top_level(source):
        for number, block in enumerate(arrays):
            if is_function and not _hides(text, block):
                name = _name_pattern(block)
                length = rf"{name}\s*\.\s*length\s*\(\s*\)"
                text = re.sub(length, rf"min(\g<0>, {EXTENTS}[{number}].x)", text)
                if probe_binding is not None:
                    text = _with_checked_indices(text, name, number)
        parts.append(text)
    text = "".join(parts)
    if probe_binding is None and text == source:
        return None
    declarations = f"uniform highp ivec2 {EXTENTS}[{max(len(arrays), 1)}];"
    if probe_binding is not None:
        text = re.sub(r"\bmain\b", "kp_main", text) + _MAIN % probe_binding
        declarations += _INDEX_CHECK.replace("\n", " ")
    listing = expanded.replaced(text)
    listing.declare(declarations)
    return listing


def _name_pattern(block: Block) -> str:
    owner = rf"{re.escape(block.instance)}\s*\.\s*" if block.instance else ""
    return rf"(?<![\w.]){owner}{block.open_array}"


def _hides(function: str, block: Block) -> bool:
    """Whether a function has a parameter or a variable of the name by which the array goes."""
    name = block.label.partition("[")[0]
    return bool(re.search(rf"(?:\b(?!(?:return|else|do)\b)\w+\s|\])\s*{name}\b", function))


def _with_checked_indices(function: str, name: str, number: int) -> str:
    closings: list[str] = []

    def replacement(bracket: re.Match[str]) -> str:
        if bracket[0] == "]":
            return closings.pop()
        closings.append("]" if bracket[0] == "[" else "))]")
        return bracket[0] + ("" if bracket[0] == "[" else f"kp_checked({number}, int(")

    return re.sub(rf"{name}\s*\[|[\[\]]", replacement, function)


class Stray(NamedTuple):
    """An index outside the open array with this number."""

    array: int
    at: int


class Findings:
    """The buffer in which the probes report."""

    def __init__(self) -> None:
        self._buffer = GlBuffer.holding(_NOTHING_FOUND)

    def bind(self, binding: int) -> None:
        self._buffer.bind(gl.GL_SHADER_STORAGE_BUFFER, binding)

    def take(self) -> tuple[bool, Stray | None]:
        """Whether the last dispatch had its loops cut short, and any index that strayed."""
        _, capped, array, index = self._buffer.read().view(np.int32).tolist()
        if capped or array >= 0:
            self._buffer.write(_NOTHING_FOUND)
        return bool(capped), Stray(array, index) if array >= 0 else None
