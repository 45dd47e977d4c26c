"""Functions of other kinds, as a second test on what the estimator was not tuned for."""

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

CHUNK = 64
CAP = 30.0
EPS = 1e-4


def _rows(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    rows = {
        "normal": r(20, 150),
        "short rows": r(30, 5),
        "long rows": r(3, 2000, mean=0.5, spread=0.5),
        "wide": r(10, 70, spread=10),
        "small": r(6, 20, spread=1e-3),
        "integers": r.few(8, 12),
    }
    return {name: (x,) for name, x in rows.items()}


def _function(
    name: str, reference: Any, other: Any, model: Any, wrong: Any, cases: Any
) -> Function:
    """`other` is a second formula in plain torch."""
    right = [
        Kernel("eager", reference),
        Kernel("another formula", other),
        Kernel("another formula in F32", in_f32(other), f32_inside=True),
    ]
    return Function(name, reference, cases, [*right, *variants(by_hand(model), ["by hand"], wrong)])


def _capped_softmax(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    squashed = x / CAP if how == "no cap" else 2 * (x * (2 / CAP)).sigmoid() - 1
    weights = (CAP * (squashed - squashed.amax(1, True))).exp()
    total = running_sum(weights, 1, dtype, 2) if how == "narrow sum" else weights.sum(1, True)
    y = through(weights / (total + 1e-3 * (how == "epsilon in the sum")), dtype)
    slope = 1 if how == "backward forgets the cap" else 1 - squashed**2
    return y, lambda g: [y * (g - (g * y).sum(1, True)) * slope]


def _scan(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    def scanned(x: Tensor) -> Tensor:
        parts, carry = [], torch.zeros_like(x[:, :1])
        for chunk in x.split(CHUNK, 1):
            parts.append(chunk.cumsum(1) + carry)
            carry = chunk.sum(1, True) if how == "carries one chunk" else parts[-1][:, -1:]
            carry = through(carry, dtype if how == "narrow carry" else torch.float32)
        return torch.cat(parts, 1) - x * (how == "exclusive")

    forwards = how == "backward scans forwards"
    return scanned(x), lambda g: [scanned(g) if forwards else scanned(g.flip(1)).flip(1)]


def _unit_length(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    squares = running_sum(x * x, 1, dtype if how == "narrow sum" else torch.float32, 4)
    scale = (squares + EPS).rsqrt() if how == "epsilon under the root" else squares.rsqrt()
    y = x * (through(scale, torch.float16) if how == "scale kept in F16" else scale)
    return y, lambda g: [(g - y * (g * y).sum(1, True) * (how != "no projection")) * scale]


def _causal_convolution(x: Tensor, w: Tensor) -> Tensor:
    padded = functional.pad(x, (w.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, w[:, None], groups=len(w)))


def _windows(x: Tensor, width: int, mode: str = "constant") -> Tensor:
    return functional.pad(x, (width - 1, 0), mode).unfold(1, width, 1)


def _convolution(how: str, dtype: torch.dtype, x: Tensor, w: Tensor) -> Any:
    width = w.shape[1]
    windows = _windows(x, width, "replicate" if how == "pads with the first value" else "constant")
    before = (windows * (w.flip(1) if how == "flipped taps" else w)[:, None]).sum(2)
    gate = before.sigmoid()

    def backward(g: Tensor) -> Any:
        h = g * gate * (1 + before * (1 - gate))
        later = _windows(h.flip(1), width).flip(1)
        terms = h[..., None] * windows
        total = running_sum(terms, 1, dtype)[:, 0] if how == "narrow sum" else terms.sum(1)
        return (later * w[:, None]).sum(2), total

    return before * gate, backward


def _divergence(how: str, dtype: torch.dtype, x: Tensor, target: Tensor) -> Any:
    own, wanted = x.log_softmax(1), target.log_softmax(1)
    if how == "probabilities in F16":
        wanted = through(wanted.exp(), torch.float16).clamp(min=1e-30).log()
    gap = wanted - own
    loss = ((own if how == "reversed" else wanted).exp() * gap).sum(1, True)

    def backward(g: Tensor) -> Any:
        centred = gap - loss * (how != "backward forgets a term")
        return (own.exp() - wanted.exp()) * g[:, None], wanted.exp() * centred * g[:, None]

    return loss[:, 0] * (-1 if how == "reversed" else 1), backward


def _kl_div(x: Tensor, target: Tensor) -> Tensor:
    logs = x.log_softmax(1), target.log_softmax(1)
    return functional.kl_div(*logs, reduction="none", log_target=True).sum(1)


def _gates(x: Tensor) -> Tensor:
    weights, experts = x.softmax(1).topk(2)
    return torch.zeros_like(x).scatter(1, experts, weights / weights.sum(1, keepdim=True))


def _gates_from_logits(x: Tensor) -> Tensor:
    logits, experts = x.topk(2)
    return torch.zeros_like(x).scatter(1, experts, logits.softmax(1))


def _router(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    keys = x[:, :4] if how == "sees four experts" else x
    experts = keys.argsort(dim=1, descending=True, stable=True)[:, :2]
    kept = torch.zeros_like(x).scatter(1, experts, 1)
    weights = x.softmax(1) * kept
    y = weights if how == "not normalized again" else weights / weights.sum(1, True)
    return y, lambda g: [y * (g - (g * y).sum(1, True) * (how != "backward forgets a term"))]


FUNCTIONS = [
    _function(
        "capped softmax",
        lambda x: (CAP * (x / CAP).tanh()).softmax(1),
        lambda x: (CAP * (x * (1 / CAP)).tanh()).log_softmax(1).exp(),
        _capped_softmax,
        {
            "no cap": ALL,
            "backward forgets the cap": ALL,
            "narrow sum": NARROW,
            "epsilon in the sum": F32,
        },
        _rows,
    ),
    _function(
        "cumulative sum",
        lambda x: x.cumsum(1),
        lambda x: x @ x.new_ones(x.shape[1], x.shape[1]).triu(),
        _scan,
        {
            "carries one chunk": ALL,
            "exclusive": ALL,
            "backward scans forwards": ALL,
            "narrow carry": NARROW,
        },
        lambda r: {name: (x[:, :700].contiguous(),) for name, (x,) in _rows(r).items()},
    ),
    _function(
        "unit length",
        lambda x: functional.normalize(x, eps=EPS),
        lambda x: x / x.norm(dim=1, keepdim=True),
        _unit_length,
        {
            "epsilon under the root": ALL,
            "no projection": ALL,
            "narrow sum": NARROW,
            "scale kept in F16": F32,
        },
        _rows,
    ),
    _function(
        "causal convolution",
        _causal_convolution,
        lambda x, w: functional.silu((_windows(x, w.shape[1]) * w[:, None]).sum(2)),
        _convolution,
        {"pads with the first value": ALL, "flipped taps": ALL, "narrow sum": NARROW},
        lambda r: {name: (x, r(len(x), 4)) for name, (x,) in _rows(r).items()},
    ),
    _function(
        "KL divergence",
        _kl_div,
        lambda x, t: (t.softmax(1) * (t.log_softmax(1) - x)).sum(1) + x.logsumexp(1),
        _divergence,
        {"reversed": ALL, "backward forgets a term": ALL, "probabilities in F16": F32},
        lambda r: {name: (x, x.roll(1)) for name, (x,) in _rows(r).items()},
    ),
    _function(
        "top-2 router",
        _gates,
        _gates_from_logits,
        _router,
        dict.fromkeys(
            ("sees four experts", "not normalized again", "backward forgets a term"), ALL
        ),
        _rows,
    ),
]
