"""Matmuls with block weights in numpy: right ones in several styles, and ones with a fault.

They read the bytes themselves, so that they share no decoder with kernelproof.
"""

import numpy as np

import kernelproof as kp

RIGHT, FAULTY = [], {}
"""FAULTY gives the words with which the diagnosis names each fault, if it can."""
BYTES = {"Q8_0": 34, "Q4_0": 18, "MXFP4": 17}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
F32 = np.float32


def halves_apart(packed):
    return np.concatenate([packed & 15, packed >> 4], axis=-1)


def read(t, nibbles=halves_apart, offset=8, bias=127, codes=np.int8):
    """Levels of the shape (..., blocks, 32) and scales of the shape (..., blocks)."""
    rows = np.ascontiguousarray(t.array)
    if t.dtype not in BYTES:
        levels = rows.astype(F32).reshape(*rows.shape[:-1], -1, 32)
        return levels, np.ones(levels.shape[:-1], F32)
    blocks = rows.reshape(*rows.shape[:-1], -1, BYTES[t.dtype])
    if t.dtype == "MXFP4":
        return E2M1[nibbles(blocks[..., 1:])], np.ldexp(F32(1), blocks[..., 0].astype(int) - bias)
    scales = blocks[..., :2].copy().view(np.float16)[..., 0].astype(F32)
    if t.dtype == "Q8_0":
        return blocks[..., 2:].view(codes).astype(F32), scales
    return nibbles(blocks[..., 2:]).astype(F32) - offset, scales


def flat(levels, scales):
    return (levels * scales[..., None]).reshape(*scales.shape[:-1], -1)


def block_sums(x, w):
    return np.einsum("...mbi,...nbi->...mnb", x, w)


def by_blocks(x, x_scales, w, w_scales):
    scales = x_scales[..., None, :] * w_scales[..., None, :, :]
    return (block_sums(x, w) * scales).sum(-1, dtype=F32)


def quantized(a, rounding=np.rint):
    x = read(a)[0]
    steps = np.abs(x).max(-1) / F32(127)
    codes = np.nan_to_num(rounding(x * (1 / steps[..., None])), posinf=0, neginf=0)
    return codes, steps.astype(np.float16).astype(F32)


def declared(*dtypes, fault=None, rank=2, **more):
    """A function of a and b becomes a kernel."""

    def declare(product):
        def adapter(device, op, a, b, out):
            with np.errstate(all="ignore"):
                out.array[...] = product(a, b)

        more.setdefault("broadcast", False)
        options = {"backend": "numpy", "dtypes": dtypes, "name": product.__name__, **more}
        kernel = kp.kernel(kp.MatMul, when={"rank": rank}, **options)(adapter)
        RIGHT.append(kernel) if fault is None else FAULTY.update({kernel: fault})
        return kernel

    return declare


@declared("F32", "Q8_0", "Q4_0", "MXFP4")
def dequantizes_first(a, b):
    return flat(*read(a)) @ flat(*read(b)).T


@declared("F32", "Q8_0", "Q4_0", "MXFP4")
def scales_each_blocks_sum(a, b):
    return by_blocks(*read(a), *read(b))


@declared("F32", "Q8_0", "Q4_0", weights="Q4_0")
def subtracts_the_offset_at_the_end(a, b):
    codes, scales = read(b, offset=0)
    return by_blocks(*read(a), codes, scales) - by_blocks(*read(a), np.full_like(codes, 8), scales)


@declared("F16", "BF16", weights=["Q8_0", "Q4_0", "MXFP4"])
def dequantizes_to_the_activations_type(a, b):
    levels, scales = read(b)
    narrow = scales.astype(a.array.dtype).astype(F32)
    weights = flat(levels, np.where(np.isfinite(narrow), narrow, scales)).astype(a.array.dtype)
    return a.array.astype(F32) @ weights.astype(F32).T


@declared("F32", "Q4_0", quantize_activations=True)
def quantizes_its_activations(a, b):
    return by_blocks(*quantized(a), *read(b))


@declared("Q8_0", "Q4_0", accumulate="F16")
def declares_its_f16_sums(a, b):
    return sums_in_f16(a, b)


def sums_in_f16(a, b):
    (x, x_scales), (w, w_scales) = read(a), read(b)
    terms = block_sums(x, w) * x_scales[:, None] * w_scales
    return np.cumsum(terms.astype(np.float16), axis=-1)[..., -1]


@declared("Q8_0", "Q4_0", fault="")
def hides_its_f16_sums(a, b):
    return sums_in_f16(a, b)


@declared("Q8_0", "Q4_0", accumulate="F16", fault="")
def declares_f16_sums_and_is_a_tenth_too_high(a, b):
    return sums_in_f16(a, b) * 1.1


@declared("F32", "Q4_0", fault="rounds its activations to Q8_0")
def hides_that_it_quantizes(a, b):
    return by_blocks(*quantized(a), *read(b))


@declared("F32", "Q4_0", quantize_activations=True, fault="")
def truncates_its_activations(a, b):
    return by_blocks(*quantized(a, np.trunc), *read(b))


@declared("F32", "Q4_0", quantize_activations=True, fault="")
def quantizes_and_drops_a_long_rows_last_block(a, b):
    w, scales = read(b)
    scales[:, 128:] = 0
    return by_blocks(*quantized(a), w, scales)


@declared("F32", "Q4_0", fault="two nibbles for neighbouring values")
def interleaves_nibbles(a, b):
    def neighbours(packed):
        return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], 32)

    return by_blocks(*read(a), *read(b, neighbours))


@declared("Q8_0", "MXFP4", fault="swaps the low and the high nibbles")
def swaps_nibbles(a, b):
    return by_blocks(*read(a), *read(b, lambda packed: halves_apart(packed << 4 | packed >> 4)))


@declared("F16", "Q4_0", fault="leaves out the offset of 8")
def forgets_the_offset(a, b):
    return by_blocks(*read(a), *read(b, offset=0))


@declared("F32", "Q4_0", fault="two's complement")
def extends_the_nibbles_sign(a, b):
    return by_blocks(*read(a), *read(b, lambda packed: halves_apart(packed) ^ 8))


@declared("Q8_0", fault="for unsigned ones")
def reads_unsigned_weights(a, b):
    return by_blocks(*read(a), *read(b, codes=np.uint8))


@declared("BF16", "MXFP4", fault="bias of 128")
def has_the_wrong_bias(a, b):
    return by_blocks(*read(a), *read(b, bias=128))


def with_scales(change, a, b):
    w, scales = read(b)
    return by_blocks(*read(a), w, change(scales))


@declared("F32", "MXFP4", fault="subnormal scales")
def shifts_the_exponent_into_place(a, b):
    return with_scales(lambda scales: np.where(scales < 2.0**-126, 0, scales), a, b)


@declared("Q8_0", "Q4_0", fault="subnormal scales")
def flushes_subnormal_scales(a, b):
    return with_scales(lambda scales: np.where(abs(scales) < 2.0**-14, 0, scales), a, b)


@declared("F32", "Q4_0", fault="sign of a scale")
def drops_the_scales_sign(a, b):
    return with_scales(np.abs, a, b)


@declared("F32", "Q8_0", fault="first row's scales")
def reads_the_first_rows_scales(a, b):
    return with_scales(lambda scales: np.broadcast_to(scales[:1], scales.shape), a, b)


@declared("BF16", "Q4_0", fault="loses the last block's scale")
def keeps_a_pairs_scale_for_the_odd_block(a, b):
    def stale(scales):
        if scales.shape[-1] % 2 and scales.shape[-1] > 8:
            scales[:, -1] = scales[:, -2]
        return scales

    return with_scales(stale, a, b)


@declared("Q8_0", "Q4_0", fault="drops the blocks after the last whole group")
def unrolls_by_four_without_a_tail(a, b):
    return with_scales(lambda s: s * (np.arange(s.shape[-1]) < s.shape[-1] // 4 * 4), a, b)


@declared("F32", "Q4_0", fault="")
def runs_past_k_in_the_tiled_path(a, b):
    """From 16 rows on it takes blocks in pairs, and an odd row's last pair ends in the next."""
    (x, x_scales), (w, w_scales) = read(a), read(b)
    total = by_blocks(x, x_scales, w, w_scales)
    if len(x) >= 16 and x.shape[1] % 2:
        total[:-1, :-1] += by_blocks(x[1:, :1], x_scales[1:, :1], w[1:, :1], w_scales[1:, :1])
    return total


@declared("Q8_0", "Q4_0", rank=3, fault="")
def decodes_every_item_with_the_first_weights(a, b):
    w, scales = read(b)
    is_decoding = a.shape[-2] == 1
    return by_blocks(*read(a), w[:1] if is_decoding else w, scales[:1] if is_decoding else scales)
