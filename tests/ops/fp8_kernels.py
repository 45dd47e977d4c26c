"""FP8 kernels in numpy: right ones in several styles, and the same with one fault each."""

import ml_dtypes
import numpy as np


def scale_of(tensor):
    shape = [-1 if axis == tensor.channel_axis else 1 for axis in range(len(tensor.shape))]
    return np.reshape(np.float32(tensor.scale), shape)


def encoded(codes, storage, saturate, fault=None):
    info = ml_dtypes.finfo(storage)
    largest = np.float32(240 if fault == "240" and info.nmant == 3 else info.max)
    saturate = {"always saturates": True, "never saturates": False}.get(fault, saturate)
    if fault == "through F16":
        codes = codes.astype(np.float16).astype(np.float32)
    if fault == "flushes":
        codes = np.where(np.abs(codes) < info.smallest_normal, 0, codes)
    if fault in ("ties away", "truncates"):
        normal = np.maximum(np.abs(np.nan_to_num(codes)), np.float32(info.smallest_normal))
        step = np.ldexp(1.0, np.frexp(normal)[1] - 1 - info.nmant)
        codes = np.trunc(codes / step + np.copysign(0.5 * (fault == "ties away"), codes)) * step
    if saturate and fault == "fmin":
        codes = np.fmax(np.fmin(codes, largest), -largest)
    elif saturate:
        is_kept = np.isinf(codes) & (fault == "keeps infinity")
        codes = np.where(is_kept, codes, np.clip(codes, -largest, largest))
    return np.asarray(codes).astype(storage)


def decoded(tensor, fault=None):
    bits, info = tensor.array.view(np.uint8).astype(int), ml_dtypes.finfo(tensor.array.dtype)
    exponent, fraction = np.divmod(bits & 0x7F, 1 << info.nmant)
    is_normal = (exponent > 0) | ((fraction > 0) & (fault == "implied one"))
    exponent = np.where(is_normal, exponent, 1) + info.minexp - 1 - (fault == "FNUZ")
    values = np.ldexp(is_normal + fraction / (1 << info.nmant), exponent) * (1 - 2 * (bits >> 7))
    right = tensor.array.astype(np.float32)
    is_special = ~np.isfinite(right) & (fault != "no specials")
    return np.where(is_special, right, values).astype(np.float32)


def quantize(op, x, out, fault=None, style=None):
    reals, scale = x.array.astype(np.float32), scale_of(out)
    if fault == "first scale":
        scale = np.float32(np.ravel(out.scale)[0])
    factor = scale if fault == "multiplies" else 1 / scale
    codes = reals * factor if fault == "multiplies" or style == "reciprocal" else reals / scale
    return encoded(codes, out.dtype.storage, op.saturate, fault)


def dequantize(op, x, out, fault=None, style=None):
    return decoded(x, fault) * scale_of(x)


def cut_off(values, exponents):
    """To 13 bits below a leading bit with that exponent."""
    step = np.ldexp(1.0, exponents - 13)
    return np.trunc(values / step) * step


def fp22_sums(a, b, types):
    """As Hopper takes them, 32 products at a time."""
    least = [ml_dtypes.finfo(storage).minexp for storage in types]
    of_a, of_b = (np.maximum(np.frexp(x)[1] - 1, e) for x, e in zip((a, b), least, strict=True))
    total = np.zeros((len(a), b.shape[1]))
    for start in range(0, len(b), 32):
        step = slice(start, start + 32)
        products = a[:, step, None].astype(float) * b[step]
        exponents = np.where(products != 0, of_a[:, step, None] + of_b[step], -99).max(1)
        largest = np.maximum(exponents, np.where(total != 0, np.frexp(total)[1] - 1, -99))
        total = cut_off(total, largest) + cut_off(products, largest[:, None]).sum(1)
        total = cut_off(total, np.frexp(total)[1] - 1)
    return total.astype(np.float32)


def matmul(op, a, b, *rest, fault=None, style=None):
    *bias, out = rest
    x, weights = decoded(a), decoded(b, fault)
    scale = scale_of(a) * (1 if fault == "no scale of b" else scale_of(b))
    if style == "dequantized":
        x, weights, scale = x * scale_of(a), weights * scale_of(b), np.float32(1)
    addend = bias[0].array.astype(np.float32) if bias else np.float32(0)
    total = np.zeros(out.shape, np.float32) + (addend * scale if fault == "bias first" else addend)
    block = {"promoted": 128, "FP22": 1 << 20}.get(style, 256)
    for start in range(0, len(weights), block):
        left, right = x[:, start : start + block], weights[start : start + block]
        if style in ("promoted", "FP22"):
            sums = fp22_sums(left, right, (a.array.dtype, b.array.dtype))
        else:
            sums = left @ right
        is_unscaled = fault == "last block" and start and len(right) < block
        total += sums * (1 if is_unscaled else scale)
    if out.dtype.is_fp8:
        return encoded(total / scale_of(out), out.dtype.storage, op.saturate, fault)
    return total


def integer_matmul(op, a, b, *rest, fault=None, style=None):
    *bias, out = rest
    zeros = [np.reshape(t.zero_point, scale_of(t).shape) for t in (a, b)]
    if fault == "first row's zero point":
        zeros[0] = zeros[0][:1]
    sums = (a.array.astype(int) - zeros[0]) @ (b.array.astype(int) - zeros[1])
    if fault == "no constant term":
        sums = sums - a.shape[1] * zeros[0] * zeros[1]
    if fault == "through F32":
        sums = sums.astype(np.float32).astype(int)
    addend = bias[0].array if bias else 0
    if out.dtype == "S32":
        return sums + addend
    return sums.astype(np.float32) * (scale_of(a) * scale_of(b)) + np.asarray(addend, np.float32)
