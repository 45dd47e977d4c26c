"""numpy kernels for Activate, Norm, Reduce and Gather: right ones, and ones with a fault."""

from functools import partial

import numpy as np

import kernelproof as kp

FLOATS = ["F32", "F16", "BF16"]
RIGHT, FAULTY = [], {}
f32 = np.float32


def declare(op, name, function, cause=None, **facts):
    """`function(op, *arrays)` gives the output. `cause` is a part of the diagnosis, or ""."""

    @np.errstate(all="ignore")
    def adapter(device, op, *tensors):
        tensors[-1].array[...] = function(op, *(tensor.array for tensor in tensors[:-1]))

    kernel = kp.kernel(op, backend="numpy", name=name, **{"dtypes": ["F32"]} | facts)(adapter)
    if cause is None:
        RIGHT.append(kernel)
    else:
        FAULTY[kernel] = cause


def serial(terms, accumulator=f32):
    return np.cumsum(terms, -1, accumulator)[..., -1:]


def padded(x, value=0):
    """Up to the next power of two, as a Triton block is."""
    spare = (1 << (x.shape[-1] - 1).bit_length()) - x.shape[-1]
    return np.concatenate([x, np.full((*x.shape[:-1], spare), value, x.dtype)], -1)


def densely(x):
    """What a kernel reads that takes the innermost stride for 1, within the tensor's own memory."""
    steps = (*x.strides[:-1], min(x.strides[-1], x.itemsize))
    return np.lib.stride_tricks.as_strided(x, strides=steps)


# Norm. Each way to take the moments gives the mean and the variance.


def two_passes(x, accumulator=f32):
    n = f32(x.shape[-1])
    mean = serial(x, accumulator).astype(f32) / n
    return mean, serial((x - mean) ** 2, accumulator).astype(f32) / n


def welford(x):
    mean, squares = (np.zeros((*x.shape[:-1], 1), f32) for _ in range(2))
    for k in range(x.shape[-1]):
        step = x[..., k : k + 1] - mean
        mean += step * (f32(1) / f32(k + 1))
        squares += step * (x[..., k : k + 1] - mean)
    return mean, squares / f32(x.shape[-1])


def merged(x):
    """Welford's parts, joined in a tree by Chan's rule."""
    count, mean = padded(np.ones_like(x)), padded(x)
    squares = np.zeros_like(mean)
    while mean.shape[-1] > 1:
        (na, nb), (a, b), (sa, sb) = ((v[..., ::2], v[..., 1::2]) for v in (count, mean, squares))
        count = na + nb
        inverse = 1 / np.maximum(count, 1)
        mean = na * inverse * a + nb * inverse * b
        squares = sa + sb + (b - a) ** 2 * (na * inverse) * nb
    return mean, squares / count


def one_pass(x):
    mean = x.mean(-1, keepdims=True)
    return mean, (x * x).mean(-1, keepdims=True) - mean * mean


def with_spare_lanes(x):
    mean = x.mean(-1, keepdims=True)
    return mean, ((padded(x) - mean) ** 2).sum(-1, keepdims=True) / f32(x.shape[-1])


def unbiased(x):
    mean, variance = two_passes(x)
    return mean, variance * f32(x.shape[-1]) / f32(x.shape[-1] - 1)


def layer_norm(moments, op, x, weight=1, bias=0):
    x, weight, bias = (np.asarray(a, f32) for a in (x, weight, bias))
    mean, variance = moments(x)
    return (x - mean) / np.sqrt(variance + f32(op.epsilon)) * weight + bias


def folded(op, x, weight=1, bias=0):
    mean, variance = two_passes(x)
    scale = 1 / np.sqrt(variance + f32(op.epsilon))
    return (x * scale - mean * scale) * f32(weight) + f32(bias)


def rms_norm(op, x, weight=1, bias=0, squares=f32, root=None):
    """It rounds to the tensors' type after every step that follows the sum."""
    mean_square = np.mean((x.astype(squares) ** 2).astype(f32), -1, keepdims=True)
    divisor = root(mean_square, f32(op.epsilon)) if root else np.sqrt(mean_square + f32(op.epsilon))
    weight, bias = (np.asarray(a, x.dtype) for a in (weight, bias))
    return x * (1 / divisor).astype(x.dtype) * weight + bias


layer = partial(declare, kp.Norm, when={"kind": "layer"})
rms = partial(declare, kp.Norm, when={"kind": "rms"})
layer("two_passes", partial(layer_norm, two_passes), dtypes=FLOATS)
layer("welford", partial(layer_norm, welford), dtypes=FLOATS, sizes={"n": range(1, 600)})
layer("merged", partial(layer_norm, merged))
layer("folded", folded)
rms("rounding_often", rms_norm, dtypes=FLOATS)

layer("one_pass", partial(layer_norm, one_pass), "mean(x^2) - mean^2")
layer("one_pass_f16", partial(layer_norm, one_pass), "mean(x^2) - mean^2", dtypes=["F16"])
layer("spare_lanes", partial(layer_norm, with_spare_lanes), "spare lanes")
layer("unbiased", partial(layer_norm, unbiased), "by n - 1")
narrow_sums = partial(two_passes, accumulator=kp.DType.BF16.storage)
layer("narrow_sums", partial(layer_norm, narrow_sums), "", dtypes=["BF16"])
rms("f16_squares", partial(rms_norm, squares=np.float16), "squares in F16", dtypes=["F16"])
rms("epsilon_outside", partial(rms_norm, root=lambda v, e: np.sqrt(v) + e), "to the root")
rms("no_epsilon", partial(rms_norm, root=lambda v, e: np.sqrt(v)), "leaves out epsilon")
rms("high", partial(rms_norm, root=lambda v, e: np.sqrt(v + e) / 1.02), "", dtypes=["BF16"])
rms("norm_stride", lambda op, x, *w: rms_norm(op, densely(x), *w), "", strided=["stepped"])


# Reduce, along the last axis.


def reducing(name, kind, function, cause=None, **facts):
    def on_lines(op, x):
        return np.reshape(function(x), (*x.shape[:-1], *[1] * op.keepdims))

    declare(kp.Reduce, name, on_lines, cause, when={"kind": kind, "axis": -1}, **facts)


def last_argmax(x):
    return x.shape[-1] - 1 - np.argmax(x[..., ::-1], -1)


def middle_argmax(x):
    tied = (x == np.max(x, -1, keepdims=True)) | np.isnan(x)
    return np.argmax(np.cumsum(tied, -1) * 2 >= tied.sum(-1, keepdims=True), -1)


def one_term_lost(x):
    """Only on a long line, in its middle."""
    lost = x[..., 20_000:20_001].astype(f32).sum(-1)
    return x.astype(f32).sum(-1) - lost


def first_block_decides(x):
    """A block of nothing but -inf ends the search."""
    return np.where(np.isneginf(x[..., :32_768]).all(-1), 0, np.argmax(x, -1))


reducing("serial_sum", "sum", serial, dtypes=FLOATS)
reducing("scaled_terms", "mean", lambda x: serial(x * (1 / f32(x.shape[-1]))))
reducing("any_tie", "argmax", middle_argmax, dtypes=FLOATS)
reducing("last_tie", "argmax", last_argmax, ties="last", nan="propagate")
reducing("skips_nan", "argmin", lambda x: np.argmin(np.fmin(x, np.inf), -1), nan="ignore")
reducing("wrapping", "sum", lambda x: x.sum(-1, x.dtype), dtypes=["S8", "U32"])

reducing("wrong_tie", "argmax", last_argmax, "another tied index", ties="first", dtypes=["BF16"])
reducing("from_zero", "max", lambda x: np.max(x, -1, initial=0), "at 0")
reducing("short_index", "argmax", lambda x: np.argmax(x, -1).astype("u2"), "8 or 16 bits")
reducing("short_buffer", "argmax", lambda x: np.argmax(x[..., :4096], -1), "first block")
reducing("coarse_search", "argmax", lambda x: np.argmax(x.astype("f2"), -1), "inputs to F16")
reducing("masked_start", "argmax", first_block_decides, "")
reducing("narrow_sum", "sum", lambda x: serial(x, x.dtype), "accumulates in BF16", dtypes=["BF16"])
reducing("lost_term", "sum", one_term_lost, "", dtypes=["BF16"])
reducing("lost_term_of_mean", "mean", lambda x: one_term_lost(x) / f32(x.shape[-1]), "")
reducing("block_mean", "mean", lambda x: padded(x).mean(-1), "spare lanes")


# Gather and Activate.


def take(op, data, indices):
    return np.take(data, indices, op.axis)


def first_item(op, data, indices):
    return take(op, np.broadcast_to(data[:1], data.shape) if op.axis % data.ndim else data, indices)


def flat_indices(op, data, indices):
    """Takes the indices for dense, and so reads past an expanded one. Zeros stand for that."""
    stored = indices[(..., *(slice(None if stride else 1) for stride in indices.strides))].ravel()
    read = np.pad(stored, (0, indices.size - stored.size))
    return take(op, data, read.reshape(indices.shape))


def tanh_gelu(op, x):
    return f32(0.5) * x * (1 + np.tanh(f32(0.7978845608) * (x + f32(0.044715) * x * x * x)))


declare(kp.Gather, "take", take, dtypes=["F16", "U64", "QASYMM8"], strided="any", empty=True)
declare(kp.Gather, "first_item", first_item, "first batch item")
declare(kp.Gather, "u16_index", lambda op, d, i: take(op, d, i.astype("u2")), "8 or 16 bits")
declare(
    kp.Gather, "one_rank", lambda op, d, i: take(op, d, i[:1] if i.ndim > 1 else i), "first row"
)
declare(kp.Gather, "expanded_index", flat_indices, "", strided=["expanded"])

activating = partial(declare, kp.Activate)
activating("tanh_gelu", tanh_gelu, "its tanh form", when={"activation": "gelu"})
overflowing = lambda op, x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)  # noqa: E731
activating("tanh_by_exp", overflowing, "quotient of exponentials", when={"activation": "tanh"})
leaky = {"activation": ["leaky_relu", "leaky_relu(0.2)"]}
activating("fixed_slope", lambda op, x: np.where(x > 0, x, x * f32(0.01)), "default", when=leaky)
gate = {"when": {"activation": "relu"}, "strided": ["stepped"]}
activating("gate_stride", lambda op, x: np.maximum(densely(x), 0), "", **gate)
