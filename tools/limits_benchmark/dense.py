"""Gated activations, a linear layer with its activation, and a product with scaled blocks."""

import math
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
    as_if_dense,
    by_hand,
    in_f32,
    running_sum,
    through,
    variants,
)

SCALE_BLOCK = 64
TILE = 32


def _gate_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    return {
        "normal": (r(16, 130), r(16, 130)),
        "wide": (r(8, 100, spread=6), r(8, 100)),
        "very wide": (r(4, 50, spread=100), r(4, 50)),
        "small": (r(4, 50, spread=1e-3), r(4, 50)),
        "integers": (r.few(8, 30), r.few(8, 30)),
        "every other column": (r(5, 40)[:, ::2], r(5, 20)),
    }


def _silu(how: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """The value and the slope."""
    if how == "exp overflows":
        s = x.exp() / (1 + x.exp())
    elif how == "clamps its input":
        s = x.clamp(-5, 5).sigmoid()
    elif how == "sigmoid in F16":
        s = through(x.sigmoid(), torch.float16)
    else:
        s = 1 / (1 + (-x).exp())
    return x * s, s if how == "backward forgets a term" else x * s * (1 - s) + s


def _gelu(how: str, x: Tensor) -> tuple[Tensor, Tensor]:
    share = (1 + (x / math.sqrt(2)).erf()) / 2
    if how == "from erfc":
        share = (-x / math.sqrt(2)).erfc() / 2
    if how == "tanh form":
        share = (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()) / 2
    if how == "sigmoid form":
        share = (1.702 * x).sigmoid()
    density = (-x * x / 2).exp() * (0.4 if how == "short constant" else 1 / math.sqrt(2 * math.pi))
    return x * share, share if how == "backward forgets a term" else share + x * density


def _gated(activation: Any) -> Any:
    @by_hand
    def model(how: str, dtype: torch.dtype, gate: Tensor, up: Tensor) -> Any:
        value, slope = activation(how, gate)
        if how == "rounds the activation":
            value = through(value, dtype)
        other = gate if how == "backward skips the activation" else value
        return value * up, lambda g: (g * up * slope, g * other)

    return lambda how, gate, up: model(
        how, as_if_dense(gate) if how == "ignores the inner stride" else gate, up
    )


_GATE_FAULTS = dict.fromkeys(
    ("backward forgets a term", "backward skips the activation", "ignores the inner stride"), ALL
)
SWIGLU = Function(
    "SwiGLU",
    lambda gate, up: functional.silu(gate) * up,
    _gate_cases,
    [
        Kernel("torch", lambda gate, up: functional.silu(gate) * up),
        Kernel("eager", lambda gate, up: gate * up * gate.sigmoid()),
        *variants(_gated(_silu), ["rounds the activation"], {}, f32_inside=False),
        *variants(
            _gated(_silu),
            ["by hand"],
            _GATE_FAULTS | {"exp overflows": ALL, "clamps its input": ALL, "sigmoid in F16": F32},
        ),
    ],
)
GEGLU = Function(
    "GeGLU",
    lambda gate, up: functional.gelu(gate) * up,
    _gate_cases,
    [
        Kernel("torch", lambda gate, up: functional.gelu(gate) * up),
        Kernel("eager", lambda gate, up: 0.5 * gate * (1 + (gate / math.sqrt(2)).erf()) * up),
        *variants(_gated(_gelu), ["rounds the activation"], {}, f32_inside=False),
        *variants(
            _gated(_gelu),
            ["by hand", "from erfc"],
            _GATE_FAULTS
            | {"tanh form": ALL, "sigmoid form": ALL, "short constant": ("F32", "F16")},
        ),
    ],
)


def _product(how: str, dtype: torch.dtype, x: Tensor, w: Tensor) -> Tensor:
    """x @ w.T"""
    k = x.shape[1]
    if how == "undeclared TF32":
        x, w = ((t.contiguous().view(torch.int32) & -(2**13)).view(torch.float32) for t in (x, w))
    if how == "reads past the end of K" and k > TILE:
        x, w = (torch.cat([t, t.roll(-1, 0)[:, : -k % TILE]], 1) for t in (x, w))
    if how == "narrow accumulator":
        return running_sum(x[:, None] * w, 2, dtype)[..., 0]
    if how == "split K":
        return sum(a @ b.T for a, b in zip(x.split(TILE, 1), w.split(TILE, 1), strict=True))  # type: ignore[return-value]
    return x @ w.T


_PRODUCT_FAULTS = {
    "undeclared TF32": F32,
    "reads past the end of K": ALL,
    "narrow accumulator": NARROW,
}


def _matrices(r: Draw) -> dict[str, tuple[Tensor, Tensor]]:
    return {
        "normal": (r(20, 160), r(24, 160, spread=0.1)),
        "a tail in K": (r(50, 48), r(32, 48, spread=0.2)),
        "long": (r(4, 1000, mean=0.5), r(6, 1000, mean=0.02, spread=0.03)),
        "one row": (r(1, 7), r(5, 7)),
        "integers": (r.few(12, 16), r.few(9, 16)),
    }


@by_hand
def _linear_model(how: str, dtype: torch.dtype, x: Tensor, w: Tensor, bias: Tensor) -> Any:
    before = _product(how, dtype, x, w) + (0 if how == "bias after the activation" else bias)
    open_ = before >= 0 if how == "slope 1 at 0" else before > 0

    def backward(g: Tensor) -> Any:
        h = g * open_
        rows = slice(0, TILE if how == "weight's gradient takes one tile" else None)
        return h @ w, h[rows].T @ x[rows], (g if how == "bias's gradient is unmasked" else h).sum(0)

    return before.relu() + (bias if how == "bias after the activation" else 0), backward


def _linear(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(x, w, bias).relu()


LINEAR = Function(
    "linear with ReLU",
    _linear,
    lambda r: {name: (x, w, r.few(len(w))) for name, (x, w) in _matrices(r).items()},
    [
        Kernel("torch", _linear),
        Kernel("eager", lambda x, w, bias: (x @ w.T + bias).clamp(min=0)),
        *variants(
            _linear_model,
            ["by hand", "split K", "slope 1 at 0"],
            _PRODUCT_FAULTS
            | dict.fromkeys(("bias after the activation", "bias's gradient is unmasked"), ALL)
            | {"weight's gradient takes one tile": ALL},
        ),
    ],
)


def _dequantized(codes: Tensor, scales: Tensor) -> Tensor:
    return codes * scales.repeat_interleave(SCALE_BLOCK, 1)[:, : codes.shape[1]]


def _by_blocks(x: Tensor, scales: Tensor, codes: Tensor) -> Any:
    blocks = zip(x.split(SCALE_BLOCK, 1), codes.split(SCALE_BLOCK, 1), scales.T, strict=True)
    return sum(part @ block.T.to(x.dtype) * scale for part, block, scale in blocks)


@by_hand
def _scaled_model(how: str, dtype: torch.dtype, x: Tensor, scales: Tensor, codes: Tensor) -> Any:
    whole = codes.shape[1] // SCALE_BLOCK
    if how == "the last block's scale is lost" and whole:
        scales = scales[:, torch.arange(scales.shape[1]).clamp(max=whole - 1)]
    w = _dequantized(codes.clamp(min=-7) if how == "code -8 is clipped" else codes, scales)

    def backward(g: Tensor) -> Any:
        terms = functional.pad((g.T @ x) * codes, (0, -codes.shape[1] % SCALE_BLOCK))
        return g @ w, terms.view(len(w), -1, SCALE_BLOCK).sum(2)

    return _product(how, dtype, x, w), backward


def _scaled_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    return {
        name: (
            x,
            r(len(w), -(-w.shape[1] // SCALE_BLOCK), mean=0.1, spread=0.03),
            (r.below(16, *w.shape) - 8).to(torch.int8),
        )
        for name, (x, w) in _matrices(r).items()
    }


SCALED_PRODUCT = Function(
    "4-bit matmul",
    lambda x, scales, codes: x @ _dequantized(codes, scales).T,
    _scaled_cases,
    [
        Kernel("torch", lambda x, scales, codes: functional.linear(x, _dequantized(codes, scales))),
        Kernel("scales each block's sum", in_f32(_by_blocks), f32_inside=True),
        *variants(
            _scaled_model,
            ["by hand", "split K"],
            _PRODUCT_FAULTS | {"the last block's scale is lost": ALL, "code -8 is clipped": ALL},
        ),
    ],
)
