"""RMS, layer and group normalization."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tools.limits_benchmark.parts import (
    ALL,
    F32,
    NARROW,
    Draw,
    Function,
    Kernel,
    by_hand,
    in_f32,
    running_sum,
    through,
    variants,
)

EPS = 1e-5
GROUPS = 2


def _rows(r: Draw) -> dict[str, Tensor]:
    return {
        "normal": r(16, 200),
        "short rows": r(1100, 3),
        "one column": r(5, 1),
        "long rows": r(3, 2500),
        "small": r(8, 33, spread=1e-3),
        "far mean": r(8, 48, mean=100, spread=0.01 if r.dtype == torch.float32 else 2),
        "constant rows": r.constant_rows(6, 100),
        "integers": r.few(12, 20),
    }


def _rms(x: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight


def _rms_of_llama(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


@by_hand
def _rms_model(how: str, dtype: torch.dtype, x: Tensor, weight: Tensor) -> Any:
    n = x.shape[-1]
    terms = x[:, : n - n % 8] if how == "drops the tail" and n > 8 else x
    accumulator = {"narrow sum": dtype, "running sum": torch.float32}.get(how)
    squares = running_sum(x * x, 1, accumulator, 4) if accumulator else (terms**2).sum(1, True)
    mean = squares / (max(n - 1, 1) if how == "divides by n - 1" else n)
    scale = 1 / (mean.sqrt() + EPS) if how == "epsilon outside the root" else (mean + EPS).rsqrt()
    if how == "scale kept in F16":
        scale = through(scale, torch.float16)

    def backward(g: Tensor) -> Any:
        h = g * weight
        along = (g if how == "backward forgets the weight" else h).mul(x).mean(1, True)
        terms = g * x * scale
        if how == "weight's gradient misses the last row":
            terms = terms[:-1]
        narrow = how == "weight's gradient summed narrowly"
        total = running_sum(terms, 0, dtype, 2)[0] if narrow else terms.sum(0)
        return scale * h - x * scale**3 * along, total

    return x * scale * weight, backward


RMS_NORM = Function(
    "RMS norm",
    _rms,
    lambda r: {name: (x, r(x.shape[1], mean=1)) for name, x in _rows(r).items()},
    [
        Kernel("eager", _rms),
        Kernel("torch", lambda x, w: functional.rms_norm(x, w.shape, w, EPS)),
        Kernel("rounds before the weight", _rms_of_llama),
        Kernel(
            "divides by the root",
            in_f32(lambda x, w: x * w / ((x * x).sum(1, True) / len(w) + EPS).sqrt()),
            f32_inside=True,
        ),
        *variants(
            _rms_model,
            ["by hand", "running sum"],
            {
                "drops the tail": ALL,
                "divides by n - 1": ALL,
                "epsilon outside the root": ALL,
                "narrow sum": NARROW,
                "scale kept in F16": F32,
                "backward forgets the weight": ALL,
                "weight's gradient misses the last row": ALL,
                "weight's gradient summed narrowly": NARROW,
            },
        ),
    ],
)


def _statistics(how: str, dtype: torch.dtype, x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal deviation of the last axis."""
    n = x.shape[-1]
    mean = running_sum(x, -1, dtype, 4) / n if how == "narrow sum" else x.mean(-1, True)
    variance = (x - mean).square().mean(-1, True)
    if how == "Welford":
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    if how == "one-pass variance":
        variance = (x * x).mean(-1, True) - mean * mean
    if how == "spare lanes take part":
        variance = variance + mean**2 * ((1 << (n - 1).bit_length()) - n) / n
    if how == "unbiased variance":
        variance = variance * n / max(n - 1, 1)
    return mean, (variance + (1e-6 if how == "wrong epsilon" else EPS)).rsqrt()


def _normalized_backward(how: str, h: Tensor, unit: Tensor, scale: Tensor) -> Tensor:
    centre = 0 if how == "backward forgets the mean" else h.mean(-1, True)
    return scale * (h - centre - unit * (h * unit).mean(-1, True))


_NORM_FAULTS = {
    "one-pass variance": F32,  # 16-bit data cannot hold a spread that is small enough
    "spare lanes take part": ALL,
    "unbiased variance": ALL,
    "wrong epsilon": ALL,
    "narrow sum": NARROW,
    "backward forgets the mean": ALL,
}


def _layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + EPS).sqrt() * weight + bias


def _torch_layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPS)


@by_hand
def _layer_model(how: str, dtype: torch.dtype, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    mean, scale = _statistics(how, dtype, x)
    unit = x * scale - mean * scale if how == "scales, then shifts" else (x - mean) * scale

    def backward(g: Tensor) -> Any:
        narrow = how == "bias's gradient summed narrowly"
        total = running_sum(g, 0, dtype)[0] if narrow else g.sum(0)
        return _normalized_backward(how, g * weight, unit, scale), (g * unit).sum(0), total

    return unit * weight + bias, backward


LAYER_NORM = Function(
    "layer norm",
    _torch_layer,
    lambda r: {name: (x, r(x.shape[1], mean=1), r(x.shape[1])) for name, x in _rows(r).items()},
    [
        Kernel("eager in F32", in_f32(_layer), f32_inside=True),
        Kernel("torch in F32", in_f32(_torch_layer), f32_inside=True),
        # On a CPU, torch's own 16-bit kernel sums the weight's gradient in 16 bits.
        Kernel("eager", _layer, types=("BF16",)),  # in F16, 1 / variance overflows backward
        *variants(
            _layer_model,
            ["by hand", "Welford", "scales, then shifts"],
            _NORM_FAULTS | {"bias's gradient summed narrowly": NARROW},
        ),
    ],
)


def _channels(vector: Tensor, x: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (x.ndim - 2))


def _group(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    groups = x.to(torch.promote_types(x.dtype, torch.float32)).reshape(len(x), GROUPS, -1)
    variance, mean = torch.var_mean(groups, -1, correction=0, keepdim=True)
    unit = ((groups - mean) * (variance + EPS).rsqrt()).view(x.shape)
    return (unit * _channels(weight, x) + _channels(bias, x)).to(x.dtype)


def _torch_group(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, GROUPS, weight, bias, EPS)


@by_hand
def _group_model(how: str, dtype: torch.dtype, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    groups = x.reshape(len(x), GROUPS, -1)
    mean, scale = _statistics(how, dtype, groups)
    unit = (groups - mean) * scale

    def backward(g: Tensor) -> Any:
        h = (g * _channels(weight, x)).view(groups.shape)
        terms = [t.reshape(*x.shape[:2], -1) for t in (g * unit.view(x.shape), g)]
        if how == "backward takes the last axis for all pixels":
            terms = [t[..., : x.shape[-1]] for t in terms]
        sums = [t.sum((0, 2)) for t in terms]
        return _normalized_backward(how, h, unit, scale).view(x.shape), *sums

    return unit.view(x.shape) * _channels(weight, x) + _channels(bias, x), backward


def _group_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    data = {
        "normal": r(3, 8, 50),
        "four axes": r(1, 2, 2, 2),
        "three channels a group": r(2, 6, 5, mean=1),
        "large groups": r(1, 4, 30, 30, mean=2),
        "small": r(2, 4, 9, spread=1e-3),
        "far mean": r(2, 4, 16, mean=100, spread=0.01 if r.dtype == torch.float32 else 2),
        "integers": r.few(4, 4, 6),
    }
    return {name: (x, r(x.shape[1], mean=1), r(x.shape[1])) for name, x in data.items()}


GROUP_NORM = Function(
    "group norm",
    _group,
    _group_cases,
    [
        Kernel("eager", _group, f32_inside=True),
        Kernel("torch", _torch_group),
        *variants(
            _group_model,
            ["by hand", "Welford"],
            _NORM_FAULTS | {"backward takes the last axis for all pixels": ALL},
        ),
    ],
)
