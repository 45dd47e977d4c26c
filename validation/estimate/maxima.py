"""Rewrites each way to take a maximum or a minimum as `max(dim)` or `min(dim)`.

Their gradient is scattered by an index, and the rules know which indices are tied. A kernel may
then give the gradient to any of the tied elements, or share it among them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_Sizes = int | Sequence[int]


def _extreme(choose: Callable[..., Any], input: Tensor, dim: _Sizes = (), keepdim: Any = 0) -> Any:
    if not input.ndim:
        return input.clone()
    named = [dim] if isinstance(dim, int) else dim or range(input.ndim)
    axes = sorted(axis % input.ndim for axis in named)
    last = list(range(-len(axes), 0))
    values = choose(input.movedim(axes, last).flatten(last[0]), -1).values
    kept = [1 if axis in axes else size for axis, size in enumerate(input.shape)]
    return values.reshape(kept) if keepdim else values


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    *,
    shape: Sequence[int],
) -> Any:
    def each(sizes: _Sizes) -> list[int]:
        return ([sizes] * rank if isinstance(sizes, int) else [*sizes] * rank)[:rank]

    settings = map(each, (kernel_size, stride or kernel_size, padding, dilation))
    windows = input
    for axis, (size, step, pad, gap) in enumerate(zip(*settings, strict=True), input.ndim - rank):
        span = gap * (size - 1) + 1
        after = (shape[axis] - 1) * step + span - pad - input.shape[axis]
        padded = functional.pad(windows.movedim(axis, -1), (pad, after), value=-math.inf)
        windows = padded.movedim(-1, axis).unfold(axis, span, step)[..., ::gap]
    return windows.flatten(-rank).max(-1).values


_OF_AXES = {"amax": partial(_extreme, torch.max), "amin": partial(_extreme, torch.min)}
_POOL_RANKS = {f"max_pool{rank}d": rank for rank in (1, 2, 3)}
_POOL_SETTINGS = ("input", "kernel_size", "stride", "padding", "dilation")


class Maxima(TorchFunctionMode):
    """`shape_of` runs a function unrecorded, and gives the shape of its result."""

    def __init__(self, shape_of: Callable[..., Sequence[int]]) -> None:
        super().__init__()
        self._shape_of = shape_of

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in ("max", "min") and len(args) == 1 and not kwargs:
            name = f"a{name}"
        if name in _OF_AXES and kwargs.keys() <= {"dim", "keepdim"}:
            return _OF_AXES[name](*args, **kwargs)
        if name in _POOL_RANKS:
            settings = {key: kwargs[key] for key in _POOL_SETTINGS if key in kwargs}
            shape = self._shape_of(func, *args, **kwargs)
            return _max_pool(_POOL_RANKS[name], *args[:5], **settings, shape=shape)
        return func(*args, **kwargs)
