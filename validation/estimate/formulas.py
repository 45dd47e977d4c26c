"""Fused ATen operations, as the simple steps that kernels take for them.

Those not written here come from torch's own decompositions. Where kernels use several formulas,
the least accurate of the right ones is written, so that its errors cover the others'.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

Formula = Callable[..., Any]
_F = TypeVar("_F", bound=Formula)
_Axes = list[int] | int | None

FORMULAS: dict[str, Formula] = {}
"""By the operation's name. Each takes the operation's arguments, with 16-bit floats widened."""


def _formula(*names: str) -> Callable[[_F], _F]:
    def register(formula: _F) -> _F:
        FORMULAS.update(dict.fromkeys(names, formula))
        return formula

    return register


@_formula("_softmax", "_safe_softmax")
def _softmax(x: Tensor, dim: int, *_: Any, **__: Any) -> Tensor:
    weights = (x - x.amax(dim, keepdim=True)).exp()
    return weights / weights.sum(dim, keepdim=True)


@_formula("_softmax_backward_data")
def _softmax_backward(grad: Tensor, y: Tensor, dim: int, *_: Any) -> Tensor:
    return y * (grad - (grad * y).sum(dim, keepdim=True))


@_formula("logsumexp")
def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    top = x.amax(dim, keepdim=True)
    total = top + (x - top).exp().sum(dim, keepdim=True).log()
    total = torch.where(top.isinf(), top, total)
    return total if keepdim else total.squeeze(dim or list(range(x.ndim)))


@_formula("_log_softmax")
def _log_softmax(x: Tensor, dim: int, *_: Any) -> Tensor:
    return x - _logsumexp(x, [dim], keepdim=True)


@_formula("mean")
def _mean(x: Tensor, dim: _Axes = None, keepdim: bool = False, **_: Any) -> Tensor:
    total = x.sum(dim, keepdim=keepdim)
    return total / (x.numel() // max(total.numel(), 1))


@_formula("var_mean")
def _var_mean(
    x: Tensor, dim: _Axes = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = _mean(x, dim, keepdim=True)
    squares = (x - mean).square().sum(dim, keepdim=keepdim)
    count = x.numel() // max(mean.numel(), 1) - (1 if correction is None else correction)
    return squares / max(count, 0), mean.reshape(squares.shape)


@_formula("var")
def _var(*args: Any, **kwargs: Any) -> Tensor:
    return _var_mean(*args, **kwargs)[0]


@_formula("threshold")
def _threshold(x: Tensor, threshold: float, value: float) -> Tensor:
    return x.clamp(min=value) if value == threshold else torch.where(x <= threshold, value, x)


@_formula("softplus")
def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = x if beta == 1 else x * beta
    return torch.where(scaled > threshold, x, (1 + scaled.exp()).log() / beta)


@_formula("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, ((x * input_scale).exp() - 1) * (alpha * scale))


@_formula("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, None]:
    return x.clamp(max=0) - (1 + (-x.abs()).exp()).log(), None


@_formula("mish")
def _mish(x: Tensor) -> Tensor:
    return x * _softplus(x).tanh()


@_formula("gelu")
def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


@_formula("floor_divide")
def _floor_divide(x: Tensor, y: Tensor | float) -> Tensor:
    return (x / y).floor()


@_formula("div")
def _rounded_division(x: Tensor, y: Tensor | float, *, rounding_mode: str) -> Tensor:
    return (x / y).floor() if rounding_mode == "floor" else (x / y).trunc()


@_formula("remainder")
def _remainder(x: Tensor, y: Tensor | float) -> Tensor:
    return x - (x / y).floor() * y


@_formula("fmod")
def _fmod(x: Tensor, y: Tensor | float) -> Tensor:
    return x - (x / y).trunc() * y


@_formula("scatter_reduce")
def _scattered_mean(
    x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
) -> Any:
    if reduce != "mean":
        return NotImplemented
    counts = torch.full_like(x, include_self).scatter_add(dim, index, torch.ones_like(src))
    sums = x.scatter_reduce(dim, index, src, "sum", include_self=include_self)
    return sums / counts.clamp(min=1)


@_formula("xlogy")
def _xlogy(x: Tensor | float, y: Tensor | float) -> Tensor:
    factor = torch.as_tensor(x)
    return torch.where(factor == 0, 0, factor * torch.as_tensor(y).log())


@_formula("any")
def _any(x: Tensor, dim: _Axes = None, keepdim: bool = False) -> Tensor:
    return (x != 0).sum(dim, keepdim=keepdim) > 0


@_formula("all")
def _all(x: Tensor, dim: _Axes = None, keepdim: bool = False) -> Tensor:
    return (x == 0).sum(dim, keepdim=keepdim) == 0


@_formula("histc")
def _histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    if min == max:
        return NotImplemented
    # A division would put whole numbers, such as experts' indices, in doubt on the bins' edges.
    scaled = (x.reshape(-1, 1) - min if min else x.reshape(-1, 1)) * bins
    edges = torch.arange(bins, device=x.device) * (max - min)
    reached = ((scaled >= edges) & (x.reshape(-1, 1) <= max)).sum(0)
    return (reached - torch.cat([reached[1:], reached.new_zeros(1)])).to(x.dtype)


@_formula("nonzero")
def _nonzero(x: Tensor) -> Tensor:
    return (x != 0).nonzero()


@_formula("fill")
def _fill(x: Tensor, value: Tensor | float) -> Tensor:
    return value.expand(x.shape) if isinstance(value, Tensor) else torch.full_like(x, value)
