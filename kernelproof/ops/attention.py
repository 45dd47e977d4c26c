"""Scaled dot-product attention."""

import math
from numbers import Real
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelproof.dtypes import Array
from kernelproof.errors import require
from kernelproof.op import Cut, Halves, Op
from kernelproof.parameters import choice, integer
from kernelproof.signature import Operand
from kernelproof.tensors import TensorSpec

CORNERS = ("top_left", "bottom_right")


def _as_corner(value: Any) -> str | None:
    require(value is not True, f"causal names a corner: {' or '.join(CORNERS)}")
    return None if value in (None, False) else choice("causal", value, CORNERS)


def _as_window(value: int | None) -> int | None:
    return None if value is None else integer("window", value, least=1)


def _positive(name: str, value: Any) -> float | None:
    if value is None:
        return None
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    require(is_number and 0 < value < math.inf, f"{name} must be above 0", **{name: value})
    return float(value)


def _as_scale(value: float | None) -> float | None:
    return _positive("score_scale", value)


def _as_cap(value: float | None) -> float | None:
    return _positive("softcap", value)


@attrs.frozen(cache_hash=True)
class Attention(Op):
    """`softmax(cap(q @ k.T * score_scale) + mask) @ v` over the keys that each query sees.

    Query head i reads head `i // (h / g)` of k and v. A query that sees no key gives zeros.

    Args:
        causal: query i sees the keys up to i ("top_left") or up to i + t - s ("bottom_right").
        score_scale: by default 1 / sqrt(d).
        window: of those keys, a query sees only the last so many. It needs `causal`.
        softcap: a score x becomes `softcap * tanh(x / softcap)`.
    """

    inputs: ClassVar[Any] = {
        "q": "b h s d",
        "k": "b g t d",
        "v": "b g t e",
        "mask": Operand("b? h? s t", optional=True, broadcast="b h s"),
    }
    outputs: ClassVar[Any] = {"out": "b h s e"}

    causal: str | None = attrs.field(default=None, converter=_as_corner)
    score_scale: float | None = attrs.field(default=None, converter=_as_scale)
    window: int | None = attrs.field(default=None, converter=_as_window)
    softcap: float | None = attrs.field(default=None, converter=_as_cap)

    def __attrs_post_init__(self) -> None:
        require(self.causal or not self.window, "a window needs causal, which says where it ends")

    def check_inputs(self, *inputs: TensorSpec) -> None:
        q, k = inputs[:2]
        (_, h, _, d), g = q.shape, k.shape[1]
        require(q.dtype.traits.computed_in, "attention needs F16, BF16, F32 or F64", dtype=q.dtype)
        require(g and h % g == 0, "the heads of q must be a multiple of those of k", h=h, g=g)
        require(d, "the head size d must be at least 1")

    def scale_for(self, d: int) -> float:
        """The factor of the scores, for heads of this size."""
        return self.score_scale or 1 / math.sqrt(d)

    def band(self, s: int, t: int) -> tuple[int, int]:
        """Query i of s sees key j of t if `first <= j - i <= last`. Gives first and last."""
        last = {None: t, "top_left": 0, "bottom_right": t - s}[self.causal]
        return max(last - self.window + 1, -s) if self.window else -s, last

    def visible(self, s: int, t: int, queries: slice = slice(None)) -> Array:
        """An (s, t) array, or some of its rows: whether `causal` and `window` let i see j."""
        first, last = self.band(s, t)
        i, j = np.arange(s)[queries, None], np.arange(t)
        return np.asarray((j >= i + first) & (j <= i + last))

    def cut_in_two(self, *inputs: TensorSpec) -> Halves:
        h, g = inputs[0].shape[1], inputs[1].shape[1]

        def cuts(start: int, stop: int) -> list[Cut | None]:
            heads = start * h // g, stop * h // g
            masks = [
                (len(mask.shape) - 3, *heads) if mask.shape[-3:-2] == (h,) else None
                for mask in inputs[3:]
            ]
            return [(1, *heads), (1, start, stop), (1, start, stop), *masks]

        return [(self, cuts(0, g // 2)), (self, cuts(g // 2, g))] if g > 1 else ()

    def operation_count(self, *tensors: TensorSpec) -> int:
        (b, h, s, d), (_, _, t, e) = tensors[0].shape, tensors[2].shape
        first, last = self.band(s, t)
        i = np.arange(s)
        seen = np.clip(i + last + 1, 0, t) - np.clip(i + first, 0, t)
        return 2 * b * h * int(seen.sum()) * (d + e)

    def case_traits(self, *inputs: TensorSpec) -> dict[str, bool]:
        (_, h, s, d), (_, g, t, e) = inputs[0].shape, inputs[2].shape
        return {
            "heads of q share a head of k": h > g,
            "q and k differ in length": s != t,
            "q and v differ in head size": d != e,
        }

    def output_regions(self, *inputs: TensorSpec) -> dict[str, Array]:
        s, t = inputs[0].shape[2], inputs[1].shape[2]
        first, last = self.band(s, t)
        i = np.arange(s)[:, None]
        return {"in queries that see no key": (i + last < 0) | (i + first >= t)}
