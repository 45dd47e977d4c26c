from collections.abc import Callable

import torch
from torch.nn import functional

from kernelproof.activation import Activation

_FUNCTIONS: dict[str, Callable[[torch.Tensor, float, float], torch.Tensor]] = {
    "identity": lambda t, a, b: t,
    "linear": lambda t, a, b: a * t + b,
    "relu": lambda t, a, b: torch.relu(t),
    "bounded_relu": lambda t, a, b: t.clamp(0, a),
    "lu_bounded_relu": lambda t, a, b: t.clamp(b, a),
    "leaky_relu": lambda t, a, b: functional.leaky_relu(t, a),
    "abs": lambda t, a, b: t.abs(),
    "square": lambda t, a, b: t.square(),
    "sqrt": lambda t, a, b: t.sqrt(),
    "logistic": lambda t, a, b: torch.sigmoid(t),
    "tanh": lambda t, a, b: a * torch.tanh(b * t),
    "soft_relu": lambda t, a, b: functional.softplus(t, threshold=700),
    "elu": lambda t, a, b: functional.elu(t, a),
    "hard_swish": lambda t, a, b: functional.hardswish(t),
    "gelu": lambda t, a, b: t * torch.special.ndtr(t),
    "swish": lambda t, a, b: t * torch.sigmoid(a * t),
}


def activated(activation: Activation | None, t: torch.Tensor) -> torch.Tensor:
    return _FUNCTIONS[activation.name](t, activation.a, activation.b) if activation else t
