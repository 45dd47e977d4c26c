"""ACL's OpenCL pooling, configured as ClPool2dKernel does it."""

import host

import kernelproof as kp

LOWEST_CODES = {"QASYMM8": 0, "QASYMM8_SIGNED": -128}


def is_valid(op, src, *outputs):
    return op.kind != "l2" or not src.dtype.is_quantized


def common_defines(op, src, dst, height, width, mixed_precision):
    window, name = op.window(height, width), str(src.dtype)
    widens = mixed_precision and name == "F16" and op.kind != "max"
    return host.requantization(IN1=src, OUT=dst) | {
        "DATA_TYPE": host.CL_TYPES[name],
        "ACC_DATA_TYPE": "float" if widens else host.CL_TYPES[name],
        "FP_MIXED_PRECISION": widens,
        "QUANTIZED": src.dtype.is_quantized,
        f"POOL_{op.kind.upper()}": True,
        "INITIAL_VALUE": LOWEST_CODES.get(name, "(-INFINITY)") if op.kind == "max" else 0,
        "EXCLUDE_PADDING": op.exclude_padding and op.kind != "max",
        "POOL_SIZE_X": window.width,
        "POOL_SIZE_Y": window.height,
        "STRIDE_X": op.stride.width,
        "STRIDE_Y": op.stride.height,
        "PAD_X": op.pad.left,
        "PAD_Y": op.pad.top,
        "SRC_WIDTH": width,
        "SRC_HEIGHT": height,
    }


def pool_nchw(device, op, src, *outputs, mixed_precision=True):
    _, channels, height, width = src.shape
    dst = outputs[0]
    defines = common_defines(op, src, dst, height, width, mixed_precision) | {
        "MAX_WIDTH": width + (0 if op.exclude_padding else op.pad.left),
        "MAX_HEIGHT": height + (0 if op.exclude_padding else op.pad.top),
        "SRC_BATCH": op.indices and channels * height * width,
    }
    if src.dtype.is_quantized:
        defines["ACC_DATA_TYPE"] = "int"
    entry = "pooling_layer_2_nchw_indices" if op.indices else "pooling_layer_MxN_nchw"
    args = [arg for tensor in (src, *outputs) for arg in host.tensor_arguments(tensor, 3)]
    grid = (dst.shape[3], dst.shape[2], dst.shape[1] * dst.shape[0])
    host.launch(device, "nchw/pooling_layer.cl", entry, defines, args, grid)


def pool_nhwc(device, op, src, *outputs, mixed_precision=True):
    batch, height, width, channels = src.shape
    dst = outputs[0]
    vector = host.vector_size(2 if src.dtype == "F32" else 4, channels)
    defines = common_defines(op, src, dst, height, width, mixed_precision) | {
        "VEC_SIZE": vector,
        "VEC_SIZE_LEFTOVER": channels % vector,
        "DST_BATCH_SIZE": batch,
        "DST_HEIGHT": dst.shape[1],
        "DST_CHANNELS": channels,
        "EXTRACT_MAX_INDEX": op.indices,
    }
    file, entry = "nhwc/pooling_layer.cl", "pooling_layer_MxN_nhwc"
    if src.dtype.is_quantized:
        file, entry = "nhwc/pooling_layer_quantized.cl", "pooling_layer_MxN_quantized_nhwc"
        if op.kind == "avg":
            defines["ACC_DATA_TYPE"] = "int"
    elif op.kernel == (2, 2):
        entry = "pooling_layer_2x2_nhwc"
    args = [arg for tensor in (src, *outputs) for arg in host.tensor_arguments(tensor, 4, vector)]
    grid = (host.vectors_in(channels, vector), dst.shape[2], dst.shape[1] * batch)
    host.launch(device, file, entry, defines, args, grid)


def pooling(layout, dtypes, when, **facts):
    return kp.kernel(
        kp.Pooling,
        backend="opencl",
        dtypes=dtypes,
        when={"layout": layout, **when},
        where=is_valid,
        strided=True,
        # ACL's conventions. They are no faults, so they are declared.
        ceil_windows="all",
        quantized_pad="code_0",
        round_before_requantizing=True,
        divisor="window" if layout == "NHWC" else "padded",
        **facts,
    )


WITH_INDICES = {"kind": "max", "kernel": 2, "indices": True}
MEANS = {"kind": ["avg", "l2"]}


@pooling("NCHW", host.IMAGE_TYPES, {})
def pooling_nchw(device, op, src, dst):
    pool_nchw(device, op, src, dst)


@pooling("NCHW", ["F32", "F16"], WITH_INDICES)
def pooling_nchw_indices(device, op, src, dst, indices):
    pool_nchw(device, op, src, dst, indices)


@pooling("NCHW", ["F16"], MEANS, accumulate="F16")
def pooling_nchw_half_sums(device, op, src, dst):
    pool_nchw(device, op, src, dst, mixed_precision=False)


@pooling("NHWC", host.IMAGE_TYPES, {})
def pooling_nhwc(device, op, src, dst):
    pool_nhwc(device, op, src, dst)


@pooling("NHWC", ["F32", "F16"], WITH_INDICES)
def pooling_nhwc_indices(device, op, src, dst, indices):
    pool_nhwc(device, op, src, dst, indices)


@pooling("NHWC", ["F16"], MEANS, accumulate="F16")
def pooling_nhwc_half_sums(device, op, src, dst):
    pool_nhwc(device, op, src, dst, mixed_precision=False)
