"""Right numpy kernels that compute in F32, with the places where a named fault creeps in."""

import numpy as np

F32 = np.float32


def real(tensor, like=None):
    like = tensor if like is None else like
    return (tensor.array.astype(F32) - F32(like.zero_point)) * F32(like.scale)


def store(dst, values, fault=None):
    if not dst.dtype.is_quantized:
        dst.array[...] = values
        return
    steps = values / F32(dst.scale)
    codes = np.trunc(steps) if fault == "truncates" else np.rint(steps)
    if fault == "tail rounds away":
        body = steps.shape[-1] // 16 * 16 if steps.ndim else 0
        tail = np.trunc(steps + np.copysign(F32(0.5), steps))
        codes = np.where(np.arange(steps.shape[-1]) < body, codes, tail) if steps.ndim else tail
    codes = np.nan_to_num(codes) + dst.zero_point
    if fault == "relu at code 0":
        codes = np.maximum(codes, 0)
    dst.array[...] = codes.astype(int) if fault == "wraps" else np.clip(codes, *dst.dtype.limits)


def activated(op, values, fault):
    if op.activation is None or fault == "relu at code 0":
        return values
    if op.activation.name == "relu":
        return np.maximum(values, 0)
    factor = np.float16(op.activation.a) if fault == "narrow scalar" else F32(op.activation.a)
    return values * factor + F32(op.activation.b)


def nchw(array, op):
    return array if op.layout == "NCHW" else array.transpose(0, 3, 1, 2)


def taps(op, image, kernel, fill, fault):
    """(N, C, OH, OW, KH, KW), with the masks of the cells inside the image and the padding."""
    stride = op.stride[::-1] if fault == "height for width" else op.stride
    dilation = getattr(op, "dilation", (1, 1))
    places, inside, padded = [], [], []
    for axis, count in enumerate(op.output_extent(*image.shape[2:])):
        size, before, after = image.shape[2 + axis], *op.pad[2 * axis : 2 * axis + 2]
        place = np.add.outer(
            np.arange(count) * stride[axis], np.arange(kernel[axis]) * dilation[axis]
        )
        place = np.expand_dims(place - before, (1, 3) if axis == 0 else (0, 2))
        places.append(np.clip(place, 0, size - 1))
        inside.append((place >= 0) & (place < size))
        padded.append(place < size + after)
    if fault == "first image only":
        image = np.broadcast_to(image[:1], image.shape)
    inside = inside[0] & inside[1]
    cells = np.where(inside, image[:, :, places[0], places[1]], np.array(fill, image.dtype))
    return cells, inside, padded[0] & padded[1]


def patches(op, src, fault):
    fill = 0 if fault == "pads with code 0" else src.zero_point
    return taps(op, nchw(src.array, op), op.kernel, fill, fault)[0]


def store_rows(op, dst, rows):
    columns = dst.shape[-1] - op.bias
    dst.array[..., :columns] = rows.reshape(*dst.shape[:-1], columns)
    dst.array[..., columns:] = 1


def im2col(op, src, dst, fault=None):
    cells = patches(op, src, fault)
    if op.layout == "NHWC":
        return store_rows(op, dst, cells.transpose(0, 2, 3, 4, 5, 1))
    batch, channels, *rest = cells.shape
    grouped = cells.reshape(batch, op.groups, channels // op.groups, *rest)
    return store_rows(op, dst, grouped.transpose(0, 1, 3, 4, 2, 5, 6))


def depthwise_im2col(op, src, dst, fault=None):
    store_rows(op, dst, np.repeat(patches(op, src, fault), op.depth_multiplier, axis=1))


def pooling(op, src, dst, fault=None):
    image = nchw(real(src), op)
    kernel = op.window(*image.shape[2:])
    if op.kind == "max":
        start = {"max from tiny": np.finfo(F32).tiny, "max from lowest": src.dtype.limits[0]}
        cells = taps(op, image, kernel, -np.inf, fault)[0]
        pooled = cells.max(axis=(-2, -1), initial=start.get(fault, -np.inf))
    else:
        fill = -src.zero_point * src.scale if fault == "pads with code 0" else 0
        cells, inside, padded = taps(op, image, kernel, 0, fault)
        if not op.exclude_padding:
            cells = np.where(padded & ~inside, F32(fill), cells)
        terms = (cells if op.kind == "avg" else cells * cells).reshape(
            *cells.shape[:4], np.prod(kernel)
        )
        total = terms.cumsum(-1, np.float16 if fault == "narrow sum" else F32)[..., -1]
        counted = inside if op.exclude_padding and fault != "counts padding" else padded
        count = counted.sum(axis=(-2, -1))
        if fault == "counts overhang" and not op.exclude_padding:
            count = np.prod(kernel)
        pooled = total / F32(count) if op.kind == "avg" else np.sqrt(total / F32(count))
    pooled = pooled if op.layout == "NCHW" else pooled.transpose(0, 2, 3, 1)
    store(dst, activated(op, pooled, fault), fault)


FUNCTIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum}


def elementwise(op, a, b, dst, fault=None):
    if fault == "accumulates in the output":
        dst.array[...] = a.array
        a = dst
    second_like = a if fault == "first quantization" else b
    x, y = (
        (a.array.astype(int), b.array.astype(int))
        if dst.dtype.is_integer
        else (real(a), real(b, second_like))
    )
    if fault == "tiles":
        x, y = np.resize(x, dst.shape), np.resize(y, dst.shape)
    if fault == "small operand second" and x.size < y.size:
        x, y = y, x
    result = FUNCTIONS[op.kind](x, y)
    if not dst.dtype.is_integer:
        store(dst, activated(op, result, fault), fault)
    elif (op.overflow == "saturate" or fault == "always saturates") and fault != "wraps":
        dst.array[...] = np.clip(result, *dst.dtype.limits)
    else:
        dst.array[...] = np.asarray(result).astype(dst.array.dtype)


def concatenate(op, *tensors, fault=None):
    *inputs, dst = tensors
    if not dst.dtype.is_quantized:
        dst.array[...] = np.concatenate([tensor.array for tensor in inputs], op.axis)
        return
    parts = [real(t, inputs[0] if fault == "first quantization" else t) for t in inputs]
    store(dst, np.concatenate(parts, op.axis), fault)
