"""Explicit padding, since torch's own is symmetric and its im2col has no ceil mode."""

import math
from collections.abc import Sequence
from typing import Any


def overhang(size: int, before: int, after: int, reach: int, stride: int, keeps_all: bool) -> int:
    """The cells past the padding that ceil mode's last window needs."""
    last_start = math.ceil((size + before + after - reach) / stride) * stride
    is_kept = keeps_all or last_start < size + before
    return last_start + reach - (size + before + after) if is_kept else 0


def overhangs(op: Any, size: Sequence[int], reach: Sequence[int]) -> tuple[int, int, int, int]:
    """The overhang as the argument of `torch.nn.functional.pad`."""
    keeps_all = op.ceil_mode == "all"
    below = overhang(size[0], op.pad.top, op.pad.bottom, reach[0], op.stride[0], keeps_all)
    beside = overhang(size[1], op.pad.left, op.pad.right, reach[1], op.stride[1], keeps_all)
    return 0, beside, 0, below


def pad_argument(pad: Sequence[int]) -> tuple[int, int, int, int]:
    top, bottom, left, right = pad
    return left, right, top, bottom
