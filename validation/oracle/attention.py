import math

import torch

from kernelproof.ops.attention import Attention

_SCORES_AT_ONCE = 1 << 22


def attention(
    op: Attention, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *mask: torch.Tensor
) -> torch.Tensor:
    (b, h, s, d), (_, g, t, e) = q.shape, v.shape
    k, v = (x.repeat_interleave(h // g, 1) for x in (k, v))
    bias = (mask[0] if mask else q.new_zeros(())).expand(b, h, s, t)
    out, step = q.new_empty(b, h, s, e), max(_SCORES_AT_ONCE // max(b * h * t, 1), 1)
    for start in range(0, s, step):
        rows = slice(start, start + step)
        scores = q[:, :, rows] @ k.mT * (op.score_scale or d**-0.5)
        if op.softcap:
            scores = torch.tanh(scores / op.softcap) * op.softcap
        seen = bias[:, :, rows] != -math.inf
        diagonal = start + (t - s if op.causal == "bottom_right" else 0)
        if op.causal:
            seen = seen.tril(diagonal)
        if op.window:
            seen = seen.triu(diagonal - op.window + 1)
        weights = (scores + bias[:, :, rows]).masked_fill(~seen, -math.inf).softmax(-1)
        out[:, :, rows] = weights.masked_fill(~seen, 0) @ v
    return out
