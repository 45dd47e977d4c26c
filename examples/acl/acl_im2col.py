"""ACL's OpenCL im2col, configured as ClIm2ColKernel does it."""

import host

import kernelproof as kp

FACTS = {"backend": "opencl", "dtypes": host.IMAGE_TYPES, "strided": True, "ceil_windows": "all"}


def is_valid(op, src, dst):
    """The window, dilated or not, must fit the padded image."""
    height, width = src.shape[2:] if op.layout == "NCHW" else src.shape[1:3]
    room = height + op.pad.top + op.pad.bottom, width + op.pad.left + op.pad.right
    return room[0] >= op.kernel.height and room[1] >= op.kernel.width


def run(device, op, src, dst, entry, image, more_defines, grid):
    channels, height, width = image
    down, across = op.output_extent(height, width)
    defines = more_defines | {
        "DATA_TYPE": host.CL_TYPES[str(src.dtype)],
        "ELEMENT_SIZE": src.dtype.itemsize,
        "SRC_DEPTH": channels,
        "SRC_HEIGHT": height,
        "SRC_WIDTH": width,
        "CONVOLVED_HEIGHT": down,
        "CONVOLVED_WIDTH": across,
        "KERNEL_HEIGHT": op.kernel.height,
        "KERNEL_WIDTH": op.kernel.width,
        "STRIDE_Y": op.stride.height,
        "STRIDE_X": op.stride.width,
        "DILATION_Y": op.dilation.height,
        "DILATION_X": op.dilation.width,
        **{f"PAD_{side.upper()}": n for side, n in op.pad._asdict().items()},
        "PAD_VALUE": src.zero_point,
        "NUM_GROUPS": op.groups > 1 and op.groups,
        "HAS_BIAS": op.bias,
    }
    args = [*host.tensor_arguments(src, 3), *host.tensor_arguments(dst, len(dst.shape) - 1)]
    args += [tensor.strides[0] * tensor.dtype.itemsize for tensor in (src, dst)]
    layout = op.layout.lower()
    host.launch(device, f"{layout}/im2col.cl", f"im2col{entry}_{layout}", defines, args, grid)


def nchw_entry(op):
    height, width = op.kernel
    if op.dilation != (1, 1):
        return "_generic"
    if op.kernel in ((3, 3), (5, 5)):
        return f"{height}x{width}"
    if any(op.pad):
        return "_generic"
    if op.kernel == (1, 1) and op.stride.width == 1:
        return "1x1_stridex1"
    if op.kernel == (11, 11):
        return "11x11_padx0_pady0"
    return "_generic_padx0_pady0" if height != width > 1 else "_generic"


def nchw_border(op, src, dst):
    """The memory padding that ACL demands for the kernels that load whole rows of a window."""
    entry, width = nchw_entry(op), src.shape[3]
    if entry.startswith("_generic"):
        return 0
    loaded = 4 if entry == "1x1_stridex1" else op.kernel.width
    row = host.vectors_in(width + op.pad.right, loaded) * loaded
    return op.pad._replace(right=row - width)


@kp.kernel(kp.Im2Col, when={"layout": "NCHW"}, where=is_valid, border=nchw_border, **FACTS)
def im2col_nchw(device, op, src, dst):
    batch, channels, height, width = src.shape
    down, across = op.output_extent(height, width)
    entry, defines = nchw_entry(op), {}
    if entry == "_generic_padx0_pady0":
        vector = min(4, op.kernel.width)
        defines = {"VECTOR_SIZE": vector, "WIDTH_MOD_VECTOR_SIZE": op.kernel.width % vector}
    grid = (host.vectors_in(across, 4 if entry == "1x1_stridex1" else 1), down, channels * batch)
    run(device, op, src, dst, entry, (channels, height, width), defines, grid)


@kp.kernel(kp.Im2Col, when={"layout": "NHWC"}, where=is_valid, **FACTS)
def im2col_nhwc(device, op, src, dst):
    batch, height, width, channels = src.shape
    entry = {(3, 3): "3x3", (9, 9): "9x9"}.get(op.kernel, "_generic")
    vector = min(2, channels)
    defines = {
        f"IM2COL_{entry.strip('_').upper()}": True,
        "VECTOR_SIZE": vector,
        "BOUNDARY_VECTOR_SIZE": channels % vector or vector,
    }
    grid = (host.vectors_in(channels, vector), dst.shape[1], batch)
    run(device, op, src, dst, entry, (channels, height, width), defines, grid)
