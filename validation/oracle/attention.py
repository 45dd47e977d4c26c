import math

import torch

from kernelproof.ops.attention import Attention

_SCORES_AT_ONCE, _FEWEST_QUERIES = 1 << 18, 32


def attention(
    op: Attention, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *mask: torch.Tensor
) -> torch.Tensor:
    (b, h, s, d), (_, g, t, e) = q.shape, v.shape
    k, v = (x.repeat_interleave(h // g, 1) for x in (k, v))
    bias = (mask[0] if mask else q.new_zeros(())).expand(b, h, s, t)
    out, step = q.new_empty(b, h, s, e), max(_SCORES_AT_ONCE // max(b * h * t, 1), _FEWEST_QUERIES)
    for start in range(0, s, step):
        rows = slice(start, start + step)
        diagonal = start + (t - s if op.causal == "bottom_right" else 0)
        keys = slice(max(diagonal + step, 0) if op.causal else t)
        scores = (q[:, :, rows] @ k[:, :, keys].mT).mul_(op.score_scale or d**-0.5)
        if op.softcap:
            scores = torch.tanh(scores / op.softcap) * op.softcap
        seen = bias[:, :, rows, keys] != -math.inf
        if op.causal:
            seen = seen.tril(diagonal)
        if op.window:
            seen = seen.triu(diagonal - op.window + 1)
        weights = scores.add_(bias[:, :, rows, keys]).masked_fill_(~seen, -math.inf).softmax(-1)
        out[:, :, rows] = weights.masked_fill_(~seen, 0) @ v[:, :, keys]
    return out
