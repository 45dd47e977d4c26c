"""Masked attention, attention over a cache with a sliding window, and rotary embeddings."""

import math
from functools import partial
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
    through,
    variants,
)

BLOCK = 32
WINDOW = 20


def _plain(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    return scores.masked_fill(~allowed, -math.inf).softmax(-1) @ v


def _spelled_out(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor) -> Tensor:
    scores = torch.where(allowed, (q * q.shape[-1] ** -0.5) @ k.mT, -math.inf)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


def _torch(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, allowed)


def _flash(how: str, dtype: torch.dtype, q: Tensor, k: Tensor, v: Tensor, allowed: Tensor) -> Any:
    """An online softmax in base 2, and a backward pass that forms the weights anew."""
    d = q.shape[-1]
    scale = (1 << (d - 1).bit_length() if how == "scales by the padded head size" else d) ** -0.5
    factors = (through(q, torch.float16), k) if how == "F16 queries" else (q, k)
    scores = (factors[0] @ factors[1].mT * (scale / math.log(2))).masked_fill(~allowed, -math.inf)
    top = torch.full_like(q[..., :1], -math.inf)
    total, output = torch.zeros_like(top), torch.zeros_like(q)
    size = max(BLOCK, k.shape[-2] // 16)
    for block, values in zip(scores.split(size, -1), v.split(size, -2), strict=True):
        old, top = top, top.maximum(block.amax(-1, True))
        shift = top if how == "running maximum starts at -inf" else top.nan_to_num(neginf=0)
        weights, fade = (block - shift).exp2(), (old - shift).exp2()
        total = total * fade + weights.sum(-1, True)
        kept = output if how == "output is not rescaled" else output * fade
        output = kept + through(weights, dtype) @ values
    output, logsum = through(output / total, dtype), top + total.log2()

    def backward(g: Tensor) -> Any:
        weights = (scores - logsum).exp2()
        along = (g * output).sum(-1, True)
        ds = through(
            weights * (g @ v.mT - (0 if how == "backward forgets a term" else along)), dtype
        )
        dq, dk = ds @ k * scale, ds.mT @ q * (1 if how == "key's gradient is unscaled" else scale)
        if how == "backward does not mask spare keys" and k.shape[-2] % BLOCK:
            dq = dq + through((-logsum).exp2() * along, dtype) * 0
        return dq, dk, through(weights, dtype).mT @ g

    return output, backward


def _attention_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    def case(s: int, t: int, d: int, spread: float = 1, mean: float = 0) -> list[Tensor]:
        allowed = torch.ones(s, t, dtype=torch.bool, device=r.device)
        return [
            *(r(1, 2, n, d, spread=spread, mean=mean) for n in (s, t)),
            r(1, 2, t, d, mean=mean),
            allowed,
        ]

    causal, late, one_key, unseen = (
        case(40, 40, 24),
        case(5, 70, 8),
        case(76, 1, 32, 3),
        case(6, 9, 8),
    )
    causal[3].tril_()
    late[3][:, :BLOCK] = False
    unseen[3][2] = False
    one_key[0][..., 0, :] = -one_key[1][..., 0, :]
    cases = {
        "causal": causal,
        "first block masked": late,
        "one key": one_key,
        "a wholly masked row": unseen,
        "peaked": case(20, 50, 16, spread=3),
        "common mean": case(8, 150, 16, spread=0.3, mean=1),
        "flat": case(8, 64, 8, spread=0.01),
    }
    return {name: tuple(inputs) for name, inputs in cases.items()}


_ATTENTION_FAULTS = {
    "running maximum starts at -inf": ALL,
    "output is not rescaled": ALL,
    "scales by the padded head size": ALL,
    "F16 queries": F32,
    "backward forgets a term": ALL,
    "key's gradient is unscaled": ALL,
}
ATTENTION = Function(
    "attention",
    _spelled_out,
    _attention_cases,
    [
        Kernel("eager", _plain),
        Kernel("eager in F32", in_f32(_plain), f32_inside=True),
        Kernel("torch", _torch),
        *variants(
            by_hand(_flash),
            ["flash"],
            _ATTENTION_FAULTS | {"backward does not mask spare keys": ("F16",)},
            f32_inside=False,
        ),
    ],
)


def _over_cache(
    attend: Any, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, how: str = ""
) -> Any:
    """The queries are the last of each sequence, and each sees the WINDOW keys up to its own."""
    slots = torch.arange(k.shape[-2], device=q.device)
    ends = lengths.view(-1, 1, 1, 1)
    places = ends - q.shape[-2] + torch.arange(q.shape[-2], device=q.device)[:, None]
    distance = places.half() - slots.half() if how == "positions in F16" else places - slots
    allowed = (distance >= 0) & (distance < WINDOW + (how == "window one too wide"))
    used = slots[:, None] < ends
    values = v if how == "a weight of 0 meets NaN" else torch.where(used, v, 0)
    return attend(q, torch.where(used, k, 0), values, allowed)


def _cache_model(how: str, *inputs: Tensor) -> Any:
    return _over_cache(partial(by_hand(_flash), how), *inputs, how=how)


def _cache_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    def case(s: int, t: int, d: int, lengths: list[int], spread: float = 1) -> tuple[Tensor, ...]:
        q, k, v = (r(len(lengths), 1, n, d, spread=spread) for n in (s, t, t))
        for item, length in enumerate(lengths):
            k[item, :, length:] = v[item, :, length:] = math.nan
        return q, k, v, torch.tensor(lengths, device=r.device)

    return {
        "decode": case(1, 90, 24, [90, 41, 7]),
        "an unused slot": case(1, 2, 8, [1]),
        "prefill": case(30, 64, 16, [64, 45]),
        "peaked": case(4, 40, 16, [40, 33], spread=3),
        "long": case(4, 4500, 5, [4500]),
    }


CACHED_ATTENTION = Function(
    "attention over a cache",
    partial(_over_cache, _torch),
    _cache_cases,
    [
        Kernel("torch", partial(_over_cache, _torch)),
        Kernel("eager", partial(_over_cache, _plain)),
        Kernel("eager in F32", in_f32(partial(_over_cache, _spelled_out)), f32_inside=True),
        *variants(
            _cache_model,
            ["flash"],
            _ATTENTION_FAULTS
            | dict.fromkeys(("positions in F16", "window one too wide"), ALL)
            | {"a weight of 0 meets NaN": ALL},
            f32_inside=False,
        ),
    ],
)


def _angles(x: Tensor, positions: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    wide = torch.promote_types(x.dtype, torch.float32)
    rates = 1 / 10000 ** (torch.arange(half, dtype=wide, device=x.device) / half)
    return positions[:, None, :, None] * rates


def _rope(x: Tensor, positions: Tensor) -> Tensor:
    angles = _angles(x, positions).repeat(1, 1, 1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], -1) * angles.sin().to(x.dtype)


def _complex_rope(x: Tensor, positions: Tensor) -> Tensor:
    angles = _angles(x, positions)
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


@by_hand
def _rope_model(how: str, dtype: torch.dtype, x: Tensor, positions: Tensor) -> Any:
    if how == "decoding takes the first item's position" and x.shape[2] == 1:
        positions = positions[:1]
    angles = _angles(x, positions + (how == "positions off by one"))
    if how == "rates from exp":
        half = x.shape[-1] // 2
        rates = (torch.arange(half, device=x.device) * (-math.log(10000) / half)).exp()
        angles = positions[:, None, :, None] * rates
    if how == "narrow angles":
        angles = through(angles, dtype)
    cos, sin = angles.cos(), angles.sin()
    if how == "tables in F16":
        cos, sin = through(cos, torch.float16), through(sin, torch.float16)

    def turned(x: Tensor, sin: Tensor) -> Tensor:
        a, b = (x[..., ::2], x[..., 1::2]) if how == "interleaved pairs" else x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    return turned(x, sin), lambda g: [turned(g, sin if how == "backward turns onward" else -sin)]


ROPE = Function(
    "RoPE",
    _rope,
    lambda r: {
        "prefill": (r(2, 3, 20, 32), torch.arange(20, device=r.device).expand(2, 20)),
        "decode": (
            r(2, 1, 1, 64),
            r.below(500, 2, 1) + torch.tensor([[0], [500]], device=r.device),
        ),
        "late": (r(1, 2, 16, 64), r.below(30000, 1, 16)),
        "integers": (r.few(1, 2, 8, 6), r.below(9, 1, 8)),
    },
    [
        Kernel("eager", _rope),
        Kernel("complex", in_f32(_complex_rope), f32_inside=True),
        *variants(
            _rope_model,
            ["by hand", "rates from exp"],
            {
                "decoding takes the first item's position": ALL,
                "positions off by one": ALL,
                "interleaved pairs": ALL,
                "backward turns onward": ALL,
                "narrow angles": NARROW,
                "tables in F16": F32,
            },
        ),
    ],
)
