"""Cross entropy, and the reductions: mean, variance and logsumexp."""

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
    by_hand,
    in_f32,
    running_sum,
    through,
    variants,
)

BLOCK = 256
IGNORED = -100


def _online_logsumexp(how: str, dtype: torch.dtype, x: Tensor) -> Tensor:
    if how == "no maximum":
        return x.exp().sum(1, True).log()
    if how == "narrow sum":
        return x.amax(1, True) + running_sum((x - x.amax(1, True)).exp(), 1, dtype, 2).log()
    if how == "spare lanes hold 0":
        x = functional.pad(x, (0, -x.shape[1] % 8))
    top = torch.full_like(x[:, :1], 0 if how == "maximum starts at 0" else -math.inf)
    total = torch.zeros_like(top)
    for block in x.split(BLOCK, 1):
        old, top = top, top.maximum(block.amax(1, True))
        shift = top if how == "a first block of -inf" else top.nan_to_num(neginf=0)
        fade = 1 if how == "sum is not rescaled" else (old - shift).exp()
        if how == "base 2":
            terms = (block * math.log2(math.e) - shift * math.log2(math.e)).exp2()
        else:
            terms = (block - shift).exp()
        total = total * fade + terms.sum(1, True)
    return top + total.log()


_LOGSUMEXP_FAULTS = dict.fromkeys(
    (
        *("no maximum", "maximum starts at 0", "a first block of -inf"),
        *("sum is not rescaled", "spare lanes hold 0"),
    ),
    ALL,
) | {"narrow sum": NARROW}


def _logits(r: Draw) -> dict[str, Tensor]:
    masked = r(3, 700)
    masked[:, :BLOCK] = -math.inf
    return {
        "normal": r(24, 50),
        "long rows": r(4, 3000, spread=0.5),
        "few classes": r(40, 3),
        "peaked": r(12, 600, spread=8),
        "high": r(6, 20, mean=200),
        "low": r(6, 20, mean=-200),
        "leading -inf": masked,
        "constant rows": r.constant_rows(5, 300),
    }


def _cross_entropy_cases(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    cases = {}
    for name, x in _logits(r).items():
        labels = x.shape[1] - 1 - r.below(min(x.shape[1], 400), len(x))
        labels[1] = IGNORED
        cases[name] = (x, labels)
    return cases


def _spelled_out(x: Tensor, labels: Tensor) -> Tensor:
    kept = labels != IGNORED
    losses = x.logsumexp(1) - x.gather(1, (labels * kept)[:, None])[:, 0]
    return torch.where(kept, losses, 0).sum() / kept.sum()


@by_hand
def _cross_entropy_model(how: str, dtype: torch.dtype, x: Tensor, labels: Tensor) -> Any:
    kept = (labels != IGNORED)[:, None]
    places, logsum = labels[:, None] * kept, _online_logsumexp(how, dtype, x)
    count = len(x) if how == "counts ignored rows" else kept.sum()
    losses = torch.where(kept, logsum - x.gather(1, places), 0) / count

    def backward(g: Tensor) -> Any:
        slopes = (x - logsum).exp().scatter_add(1, places, -torch.ones_like(logsum)) / count
        if how != "ignored rows get a gradient":
            slopes = slopes * kept
        if how == "stores its gradient early":
            slopes = through(slopes, dtype)
        return [slopes * (1 if how == "backward ignores upstream" else g)]

    return (
        through(losses, dtype) if how == "stores its gradient early" else losses
    ).sum(), backward


def _with_logits(loss: Any) -> Any:
    """The logits as they are afterwards count as a result, so that a change to them shows."""

    def run(x: Tensor, labels: Tensor) -> Any:
        result = loss(x, labels)
        return result[0] if isinstance(result, tuple) else result, x.detach()

    return run


def _zeroes_ignored_rows(x: Tensor, labels: Tensor) -> Any:
    loss = _cross_entropy_model("", x, labels)
    return loss, x.detach() * (labels != IGNORED)[:, None]


CROSS_ENTROPY = Function(
    "cross entropy",
    _with_logits(functional.cross_entropy),
    _cross_entropy_cases,
    [
        *(
            Kernel(k.name, _with_logits(k.run), k.wrong, k.f32_inside, k.types)
            for k in (
                Kernel("torch", functional.cross_entropy),
                Kernel("eager", _spelled_out),
                Kernel("torch in F32", in_f32(functional.cross_entropy), f32_inside=True),
                *variants(_cross_entropy_model, ["stores its gradient early"], {}, False),
                *variants(
                    _cross_entropy_model,
                    ["online", "base 2"],
                    _LOGSUMEXP_FAULTS
                    | dict.fromkeys(("counts ignored rows", "ignored rows get a gradient"), ALL)
                    | {"backward ignores upstream": ALL},
                ),
            )
        ),
        Kernel("changes its input", _zeroes_ignored_rows, wrong=True),
    ],
)


def _logsumexp(x: Tensor) -> Tensor:
    top = x.max(1, keepdim=True).values
    return (x - top).exp().sum(1).log() + top[:, 0]


@by_hand
def _logsumexp_model(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    logsum = _online_logsumexp(how, dtype, x)
    saved = through(logsum, torch.float16) if how == "saves its result in F16" else logsum
    return logsum[:, 0], lambda g: [(x - saved).exp() * g[:, None]]


LOGSUMEXP = Function(
    "logsumexp",
    _logsumexp,
    lambda r: {name: (x,) for name, x in _logits(r).items()},
    [
        Kernel("eager", _logsumexp),
        Kernel("torch", lambda x: x.logsumexp(1)),
        *variants(
            _logsumexp_model,
            ["online", "base 2"],
            _LOGSUMEXP_FAULTS | {"saves its result in F16": F32},
        ),
    ],
)


def _reduced_rows(r: Draw) -> dict[str, tuple[Tensor, ...]]:
    rows = {
        "normal": r(40, 100),
        "short rows": r(30, 3),
        "long rows": r(3, 3001, mean=1),
        "far mean": r(8, 48, mean=100, spread=0.01 if r.dtype == torch.float32 else 2),
        "constant rows": r.constant_rows(12, 500),
        "sorted": r(12, 400).sort().values,
        "large": r(4, 300, spread=20, mean=300),
    }
    return {name: (x,) for name, x in rows.items()}


def _total(how: str, dtype: torch.dtype, x: Tensor) -> Tensor:
    if how in ("running sum", "narrow sum"):
        return running_sum(x, 1, dtype if how == "narrow sum" else torch.float32, 2)
    if how == "drops the last term of a long row" and x.shape[1] > BLOCK:
        x = x[:, :-1]
    if how == "terms in F16":
        x = through(x, torch.float16)
    return through(x.sum(1, True), dtype) if how == "sum overflows" else x.sum(1, True)


@by_hand
def _mean_model(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    n = x.shape[1]
    padded = -(-n // 8) * 8
    mean = _total(how, dtype, x) * (1 / (padded if how == "counts spare lanes" else n))
    return mean[:, 0], lambda g: [(g[:, None] / (n + (how == "backward miscounts"))).expand_as(x)]


_SUM_FAULTS = {
    "narrow sum": NARROW,
    "terms in F16": F32,
    "sum overflows": ("F16",),
    "drops the last term of a long row": ALL,
    "backward miscounts": ALL,
}
MEAN = Function(
    "mean",
    lambda x: x.mean(1),
    _reduced_rows,
    [
        Kernel("torch", lambda x: x.mean(1), f32_inside=True),
        Kernel("divides first", lambda x: (x / x.shape[1]).sum(1)),
        Kernel(
            "as a product", in_f32(lambda x: x @ torch.full_like(x[0], 1 / x.shape[1])), False, True
        ),
        *variants(_mean_model, ["running sum"], _SUM_FAULTS | {"counts spare lanes": ALL}),
    ],
)


@by_hand
def _variance_model(how: str, dtype: torch.dtype, x: Tensor) -> Any:
    n, mean = x.shape[1], x.mean(1, True)
    count = n if how == "biased" else n - 1
    squares = _total(how, dtype, (x - mean).square())
    if how == "one pass":
        squares = (x * x).sum(1, True) - n * mean**2
    slope = 2 / (count + (how == "backward miscounts"))
    return squares[:, 0] / count, lambda g: [(x - mean) * slope * g[:, None]]


VARIANCE = Function(
    "variance",
    lambda x: x.var(1),
    _reduced_rows,
    [
        Kernel("torch", lambda x: x.var(1)),
        Kernel("eager", lambda x: ((x - x.mean(1, True)).square() / (x.shape[1] - 1)).sum(1)),
        *variants(
            _variance_model,
            ["two passes", "running sum"],
            _SUM_FAULTS | {"one pass": F32, "biased": ALL},
        ),
    ],
)
