"""Explicit padding, since torch's own is symmetric and its im2col has no ceil mode."""

import math
from collections.abc import Sequence


def overhang(size: int, before: int, after: int, reach: int, stride: int) -> int:
    """The cells past the padding that ceil mode's last window needs, by torch's rule."""
    last_start = math.ceil((size + before + after - reach) / stride) * stride
    return last_start + reach - (size + before + after) if last_start < size + before else 0


def overhangs(
    size: Sequence[int], pad: Sequence[int], reach: Sequence[int], stride: Sequence[int]
) -> tuple[int, int, int, int]:
    """The overhang as the argument of `torch.nn.functional.pad`."""
    below = overhang(size[0], pad[0], pad[1], reach[0], stride[0])
    return 0, overhang(size[1], pad[2], pad[3], reach[1], stride[1]), 0, below


def pad_argument(pad: Sequence[int]) -> tuple[int, int, int, int]:
    top, bottom, left, right = pad
    return left, right, top, bottom
