"""Replaces some torch functions before autograd sees them, so that their gradients have rules.

Each way to take a maximum or a minimum becomes `max(dim)` or `min(dim)`. That gradient is scattered
by an index, and the rules know which indices are tied. A kernel may then give the gradient to any
of the tied elements, or share it among them. ReLU becomes `threshold`, whose gradient is decided by
its input: ReLU's own is decided by its result, which is on the edge for all negative inputs.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from kernelproof.validation.estimate.tape import NoRule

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


def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    **_: Any,
) -> Tensor:
    index, places = input.flatten(), torch.arange(input.numel(), device=input.device)
    if input.ndim == 2 or offsets is None:
        bags, count = places // input.shape[-1], len(input)
    else:
        bags, count = (
            torch.searchsorted(offsets, places, right=True) - 1,
            len(offsets) - include_last_offset,
        )
    kept = bags < count
    if padding_idx is not None:
        kept &= index != padding_idx % len(weight)
    bags, rows = bags[kept], weight[index[kept]]
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.flatten()[kept, None]
    sizes = bags.bincount(minlength=count)[:, None]
    if mode == "max":
        slots = torch.arange(len(bags), device=input.device) - torch.searchsorted(bags, bags)
        padded = rows.new_full((count, int(sizes.max()) + 1, weight.shape[1]), -math.inf)
        return torch.where(sizes > 0, padded.index_put((bags, slots), rows).max(1).values, 0)
    sums = rows.new_zeros(count, weight.shape[1]).index_add(0, bags, rows)
    return sums / sizes.clamp(min=1) if mode == "mean" else sums


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    x = input.movedim(1, -1).to(torch.promote_types(input.dtype, torch.float32))
    if training or running_mean is None or running_var is None:
        variance, mean = torch.var_mean(x.flatten(0, -2), 0, correction=0)
        if running_mean is not None and running_var is not None:
            count = x.numel() // len(mean)
            unbiased = variance.detach() * (count / (count - 1))
            running_mean.copy_(running_mean.to(x.dtype).lerp(mean.detach(), momentum))
            running_var.copy_(running_var.to(x.dtype).lerp(unbiased, momentum))
    else:
        variance, mean = running_var.to(x.dtype), running_mean.to(x.dtype)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    # Kernels fold the mean into the bias, which is the less accurate formula.
    shift = (0 if bias is None else bias) - mean * scale
    return (x * scale + shift).movedim(-1, 1).to(input.dtype)


_OF_AXES = {"amax": partial(_extreme, torch.max), "amin": partial(_extreme, torch.min)}
_WAYS_OUT = ("numpy", "__array__", "__dlpack__", "data_ptr")
_POOL_RANKS = {f"max_pool{rank}d": rank for rank in (1, 2, 3)}
_POOL_SETTINGS = ("input", "kernel_size", "stride", "padding", "dilation")


class Rewriting(TorchFunctionMode):
    """`shape_of` runs a function unrecorded, and gives the shape of its result.

    With `follows_items`, `item()` gives a tensor, so that the number keeps its errors.
    """

    def __init__(self, shape_of: Callable[..., Sequence[int]], follows_items: bool) -> None:
        super().__init__()
        self._shape_of, self._follows_items = shape_of, follows_items

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in _WAYS_OUT and args[0].is_floating_point():
            raise NoRule(f"Tensor.{name}", "takes values to where their steps cannot be followed")
        if name == "item" and self._follows_items and args[0].is_floating_point():
            wide = torch.promote_types(args[0].dtype, torch.float32)
            return args[0].detach().reshape(()).to(wide, copy=True)
        if func is functional.batch_norm:
            return _batch_norm(*args, **kwargs)
        if name in ("max", "min") and len(args) == 1 and not kwargs:
            name = f"a{name}"
        if name in _OF_AXES and kwargs.keys() <= {"dim", "keepdim"}:
            return _OF_AXES[name](*args, **kwargs)
        if name in ("relu", "relu_") and args:
            rectified = torch.threshold(args[0].clone(), 0, 0)
            return (
                args[0].copy_(rectified) if name == "relu_" or kwargs.get("inplace") else rectified
            )
        if name in _POOL_RANKS:
            settings = {key: kwargs[key] for key in _POOL_SETTINGS if key in kwargs}
            shape = self._shape_of(func, *args, **kwargs)
            return _max_pool(_POOL_RANKS[name], *args[:5], **settings, shape=shape)
        if func is functional.embedding_bag and not (
            kwargs["max_norm"] or kwargs["scale_grad_by_freq"]
        ):
            return _embedding_bag(*args, **kwargs)
        return func(*args, **kwargs)
