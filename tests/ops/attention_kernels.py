"""Attention and RoPE in numpy. Each option is a style of right kernels, or a fault."""

import numpy as np

F32 = np.float32


def attention(op, q, k, v, *mask, block=64, parts=1, style="", fault=""):
    """An online softmax over blocks of keys, in F32, with its weights rounded to q's type."""
    dtype, (b, h, s, d), (_, g, t, e) = q.dtype, q.shape, v.shape

    def narrowed(x, where=True):
        return x.astype(dtype).astype(F32) if where else x

    heads = np.arange(h) % g if fault == "heads in turn" else np.arange(h) // (h // g)
    q, k, v = q.astype(F32), k[:, heads].astype(F32), v[:, heads].astype(F32)
    if fault == "first item's cache" and s == 1:
        k, v = k[:1], v[:1]
    scale = F32(op.score_scale or d**-0.5)
    if "narrow q" in (style, fault):
        q, scale = narrowed(q * scale), F32(1)

    i, j = np.arange(s)[:, None], np.arange(t)
    bottom_right = op.causal == "bottom_right" and fault != "one corner"
    last = i + (t - s) * bottom_right if op.causal else i + t
    window = op.window + (fault == "long window") if op.window else 2 * (s + t)
    if fault == "window in 14 bits":
        seen = (j <= last) & ((last - j) % 2**14 < window)
    else:
        seen = (j <= last) & (j > last - window)
    bias = np.where(seen, mask[0].astype(F32) if mask else F32(0), F32(-np.inf))
    bias = np.where(bias == -np.inf, bias, np.maximum(bias, -1e30))  # log2(e) must not overflow it
    if fault == "spare lanes" and not op.causal:
        k, v = (np.pad(x, [(0, 0), (0, 0), (0, -t % 4), (0, 0)]) for x in (k, v))
        bias, t = np.pad(bias, [(0, 0)] * (bias.ndim - 1) + [(0, -t % 4)]), t + -t % 4
    if fault == "last block of a long cache" and t > 4096:
        t -= t % block

    def attend(starts):
        peak, total = np.full((b, h, s, 1), -np.inf, F32), np.zeros((b, h, s, 1), F32)
        sums = np.zeros((b, h, s, e), F32)
        for start in starts:
            keys = slice(start, start + block)
            scores = q @ k[:, :, keys].swapaxes(2, 3) * scale
            if op.softcap and fault != "no cap":
                scores = F32(op.softcap) * np.tanh(scores / F32(op.softcap))
            scores = scores + bias[..., keys]
            higher = np.maximum(peak, scores.max(-1, keepdims=True))
            shift = np.where((higher == -np.inf) & (fault != "maximum of -inf"), 0, higher)
            shift = 0 * shift if fault == "no maximum" else shift
            if style == "exp2":
                log2e = F32(np.log2(np.e))
                fading, powers = (np.exp2(x * log2e - shift * log2e) for x in (peak, scores))
            else:
                fading, powers = np.exp(peak - shift), np.exp(scores - shift)
            fading = np.ones_like(fading) if fault == "no maximum" else fading
            weights = narrowed(powers)
            total = total * fading + narrowed(powers, style == "exp2").sum(-1, keepdims=True)
            sums = sums * (1 if fault == "no rescaling" else fading) + weights @ v[:, :, keys]
            sums = narrowed(sums, "narrow sums" in (style, fault))
            peak = higher
        divisor = total if fault in ("0 / 0", "no maximum") else np.where(total == 0, 1, total)
        return sums / divisor, peak + np.log(total)

    starts = range(0, t, block)[:: -1 if style == "exp2" else 1]
    results, logs = map(
        np.stack, zip(*(attend(starts[n::parts]) for n in range(parts)), strict=True)
    )
    if parts > 1:
        shares = np.exp(logs - np.nan_to_num(logs.max(0), neginf=0))
        results = narrowed(results) * (shares / np.maximum(shares.sum(0), 1))
    return (results.sum(0) * F32(1.02 if fault == "2% high" else 1)).astype(dtype)


def rope(op, x, cos, sin, style="", fault=""):
    dtype, r = x.dtype, cos.shape[1]
    x, cos, sin = (a.astype(dtype if style == "narrow" else F32) for a in (x, cos, sin))
    if fault == "first item in decoding" and x.shape[2] == 1:
        x = np.broadcast_to(x[:1], x.shape)
    if fault == "one position":
        cos, sin = cos[:1], sin[:1]
    if op.interleaved and fault != "never interleaved":
        first, second = np.arange(0, 2 * r, 2), np.arange(1, 2 * r, 2)
    else:
        first, second = np.arange(r), np.arange(r) + (x.shape[3] // 2 if fault == "d / 2" else r)
    y, sin = x.copy(), -sin if fault == "backward" else sin
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + (y if fault == "overwritten" else x)[..., first] * sin
    return y.astype(dtype)
