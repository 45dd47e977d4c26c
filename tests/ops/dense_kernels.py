"""numpy kernels for the dense ops: right ones in several styles, and ones with a planted fault."""

import numpy as np

import kernelproof as kp

FLOATS = ["F32", "F16", "BF16"]
CODES = ["QASYMM8", "QASYMM8_SIGNED", "QSYMM8_PER_CHANNEL"]
RIGHT, FAULTY = [], {}
f32 = np.float32
LOWEST = np.finfo(f32).min


def declare(op, name, adapter, cause=None, **facts):
    """`cause` is a part of the diagnosis that a faulty kernel must get."""
    kernel = kp.kernel(op, backend="numpy", name=name, empty=True, **facts)(
        np.errstate(all="ignore")(adapter)
    )
    if cause is None:
        RIGHT.append(kernel)
    else:
        FAULTY[kernel] = cause
    return kernel


# Ways to sum F32 terms along the first axis.


def serial(terms, accumulator=f32):
    total = np.zeros((1, *terms.shape[1:]), accumulator)
    return np.add.accumulate(np.concatenate([total, terms.astype(accumulator)]))[-1].astype(f32)


def in_lanes(terms):
    return serial(np.stack([serial(terms[lane::8]) for lane in range(8)]))


def terms_of(a, b):
    return np.moveaxis(a[..., :, :, None] * b[..., None, :, :], -2, 0)


def fused(a, b):
    terms = terms_of(a.astype(float), b.astype(float))
    total = np.zeros(terms.shape[1:], f32)
    for term in terms:
        total = (total + term).astype(f32)
    return total


def tf32(x):
    return (np.ascontiguousarray(x).view(np.uint32) & 0xFFFF_E000).view(f32)


def in_f16(a, b):
    return serial(terms_of(a, b), np.float16)


def with_f16_products(a, b):
    return serial(terms_of(a.astype(np.float16), b.astype(np.float16)))


def with_tf32(a, b):
    return tf32(a) @ tf32(b)


def without_last_term(a, b):
    return a[..., :-1] @ b[..., :-1, :]


# Ways to requantize an integer accumulator.


def by_float(sums, multiplier):
    return np.rint(sums.astype(f32) * multiplier.astype(f32))


def by_fixed_point(sums, multiplier):
    """A rounding, doubling high product, then a right shift that rounds away from zero."""
    fraction, exponent = np.frexp(multiplier)
    left, right = np.maximum(exponent, 0).astype(int), np.maximum(-exponent, 0).astype(int)
    high = ((sums << left) * np.rint(fraction * 2**31).astype(int) + 2**30) >> 31
    return np.sign(high) * ((np.abs(high) + (1 << right >> 1)) >> right)


def truncating(sums, multiplier):
    return np.trunc(sums * multiplier)


def by_channel(tensor, values):
    axes = range(len(tensor.shape))
    return np.reshape(values, [-1 if axis == tensor.channel_axis else 1 for axis in axes])


def factor(tensor, corrected=True):
    if tensor.dtype.is_float:
        return tensor.array.astype(f32)
    zero = by_channel(tensor, tensor.zero_point)
    return tensor.array.astype(int) - zero * corrected


def finished(op, sums, x, weights, bias, out, requantize):
    """From sums whose last axis is the channels to stored values."""
    sums = sums + factor(bias[0]) if bias else sums
    if out.dtype.is_float:
        return np.maximum(sums, 0) if op.activation else sums
    steps = requantize(sums, x.scale * np.asarray(weights.scale) / out.scale)
    return np.clip(
        (np.maximum(steps, 0) if op.activation else steps) + out.zero_point, *out.dtype.limits
    )


def matmul(multiply=np.matmul, requantize=by_float, corrected=True):
    def adapter(device, op, a, b, *rest):
        *bias, out = rest
        left, right = np.atleast_2d(factor(a)), factor(b, corrected)
        sums = multiply(left, right if right.ndim > 1 else right[:, None])
        out.array[...] = finished(op, sums, a, b, bias, out, requantize).reshape(out.shape)

    return adapter


def conv2d(multiply=np.matmul, requantize=by_float, group_read=lambda groups: groups):
    """im2col, then a matrix product for each group."""

    def adapter(device, op, image, weights, *rest):
        *bias, out = rest
        x, w, y = factor(image), factor(weights), out.array
        if op.layout == "NCHW":
            x, w, y = (np.moveaxis(array, 1, -1) for array in (x, w, y))
        (batch, down, across, filters), (_, height, width, depth) = y.shape, w.shape
        x = np.pad(x, [(0, 0), op.pad[:2], op.pad[2:], (0, 0)])
        rows = np.arange(down)[:, None] * op.stride[0] + np.arange(height) * op.dilation[0]
        columns = np.arange(across)[:, None] * op.stride[1] + np.arange(width) * op.dilation[1]
        patches = x[:, rows[:, None, :, None], columns[None, :, None, :]]
        places, taps = batch * down * across, height * width
        patches = patches.reshape(places, taps, op.groups, depth).transpose(2, 0, 1, 3)
        patches = patches[group_read(np.arange(op.groups))].reshape(op.groups, places, taps * depth)
        w = w.reshape(op.groups, filters // op.groups, taps * depth).swapaxes(1, 2)
        sums = multiply(patches, w).swapaxes(0, 1).reshape(y.shape)
        y[...] = finished(op, sums, image, weights, bias, out, requantize)

    return adapter


RELU = {"when": {"activation": [None, "relu"]}}
for op, make in ((kp.MatMul, matmul), (kp.Conv2d, conv2d)):
    styles = {
        "blas": np.matmul,
        "serial": lambda a, b: serial(terms_of(a, b)),
        "backwards_in_lanes": lambda a, b: in_lanes(terms_of(a, b)[::-1]),
        "fused": fused,
    }
    for style, multiply in styles.items():
        declare(op, f"{op.name}_{style}", make(multiply), dtypes=FLOATS, **RELU)
    declare(op, f"{op.name}_float_requantization", make(), dtypes=CODES, rounding="even", **RELU)
    fixed = make(requantize=by_fixed_point)
    declare(op, f"{op.name}_fixed_point", fixed, dtypes=CODES, requantization="fixed", **RELU)
    declare(op, f"{op.name}_tf32", make(with_tf32), multiply="TF32")
    declare(
        op, f"{op.name}_f16_products", make(with_f16_products), dtypes=FLOATS[:2], multiply="F16"
    )
    declare(op, f"{op.name}_f16_sums", make(in_f16), dtypes="F16", accumulate="F16")

    declare(op, f"{op.name}_drops_a_term", make(without_last_term), "drops the last term")
    declare(op, f"{op.name}_undeclared_tf32", make(with_tf32), "multiplies in TF32")
    declare(op, f"{op.name}_undeclared_f16", make(in_f16), "accumulates in F16", dtypes="F16")
    declare(op, f"{op.name}_truncates", make(requantize=truncating), "truncates", dtypes=CODES)

declare(kp.MatMul, "uncorrected", matmul(corrected=False), "weights' zero point", dtypes=CODES)
declare(kp.Conv2d, "first_group", conv2d(group_read=np.zeros_like), "first group's channels")


def two_pass(x, accumulator=f32):
    powers = np.exp(x - x.max(0))
    return powers / serial(powers, accumulator)


def base_two(x):
    powers = np.exp2((x - x.max(0)) * f32(np.log2(np.e)))
    return powers * (1 / in_lanes(powers))


def online(x, start=LOWEST):
    peaks = np.maximum.accumulate(np.concatenate([np.full_like(x[:1], start), x]))
    total = np.zeros_like(x[0])
    for shrink, power in zip(np.exp(peaks[:-1] - peaks[1:]), np.exp(x - peaks[1:]), strict=True):
        total = total * shrink + power
    return np.exp(x - peaks[-1]) / total


def stepwise_in_f16(x):
    powers = np.exp((x - x.max(0)).astype(np.float16))
    return powers / serial(powers).astype(np.float16)


def softmax(along_first_axis):
    def adapter(device, op, x, out):
        if x.size:
            result = along_first_axis(np.moveaxis(x.array.astype(f32), op.axis, 0))
            out.array[...] = np.moveaxis(result, 0, op.axis)

    return adapter


def quantized_softmax(device, op, x, out):
    if x.size:
        real = np.moveaxis(factor(x).astype(f32) * f32(x.scale), op.axis, 0)
        steps = np.rint(np.moveaxis(two_pass(real), 0, op.axis) / f32(out.scale))
        out.array[...] = np.clip(steps + out.zero_point, *out.dtype.limits)


for style in (two_pass, base_two, online):
    declare(kp.Softmax, f"softmax_{style.__name__}", softmax(style), dtypes=FLOATS, in_place=True)
declare(kp.Softmax, "softmax_stepwise", softmax(stepwise_in_f16), dtypes="F16")
declare(kp.Softmax, "softmax_quantized", quantized_softmax, dtypes=CODES[:2])
half_sum = softmax(lambda x: two_pass(x, np.float16))
declare(kp.Softmax, "softmax_f16_sum", half_sum, dtypes="F16", accumulate="F16")
declare(kp.Softmax, "softmax_undeclared_f16", half_sum, "accumulates in F16", dtypes="F16")
naive = softmax(lambda x: np.exp(x) / np.exp(x).sum(0))
declare(kp.Softmax, "softmax_naive", naive, "does not subtract the maximum")
declare(kp.Softmax, "softmax_unguarded", softmax(lambda x: online(x, -np.inf)), "with a mask")


def quantize(steps_of, channels=lambda values: values):
    def adapter(device, op, x, out):
        scale, zero = (f32(by_channel(out, channels(q))) for q in (out.scale, out.zero_point))
        codes = steps_of(x.array.astype(f32), scale, zero)
        out.array[...] = np.clip(np.nan_to_num(codes), *out.dtype.limits)

    return adapter


def divided(x, scale, zero):
    return np.rint(x / scale) + zero


def by_reciprocal(x, scale, zero):
    return np.rint(x * (1 / scale) + zero)


def dequantize(device, op, x, out):
    out.array[...] = factor(x).astype(f32) * f32(by_channel(x, x.scale))


ALL = [*FLOATS, *CODES, "QSYMM16"]
declare(kp.Quantize, "quantize_divided", quantize(divided), dtypes=ALL, rounding="even")
declare(kp.Quantize, "quantize_reciprocal", quantize(by_reciprocal), dtypes=ALL)
declare(kp.Dequantize, "dequantize", dequantize, dtypes=ALL)
declare(kp.Quantize, "odd_ties", quantize(by_reciprocal), "breaks ties", rounding="even")
one_scale = quantize(divided, lambda values: np.ravel(values)[0])
declare(kp.Quantize, "one_scale", one_scale, "first channel's scale", dtypes=["F32", CODES[2]])
