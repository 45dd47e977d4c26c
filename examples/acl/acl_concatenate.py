"""ACL's OpenCL concatenation, with the kernel that ClConcatenate chooses for each axis."""

import itertools

import host

import kernelproof as kp

UNSIGNED_TYPES = {1: "uchar", 2: "ushort", 4: "uint"}


def concatenation(axis):
    """ACL counts axes from the innermost: width, height, depth and batch."""
    return kp.kernel(
        kp.Concatenate,
        backend="opencl",
        dtypes=host.IMAGE_TYPES,
        when={"axis": axis, "rank": range(-axis, 5), "inputs": range(2, 8)},
        strided=True,
    )


def launch(device, entry, dst, vector, width, defines, args, outer):
    defines = {
        "DATA_TYPE": host.CL_TYPES[str(dst.dtype)],
        entry.upper(): True,
        "VEC_SIZE": vector,
        "VEC_SIZE_LEFTOVER": width % vector,
    } | defines
    grid = (host.vectors_in(width, vector), *outer)
    host.launch(device, "common/concatenate.cl", entry, defines, args, grid)


def with_offsets(sources, axis):
    offsets = itertools.accumulate((source.shape[axis] for source in sources), initial=0)
    return zip(sources, offsets, strict=False)


def copy_4d(device, entry, src, dst, widest, defines):
    batch, depth, height, width = host.with_rank(src, 4).shape
    vector = host.vector_size(widest, width)
    args = [*host.tensor_arguments(src, 4, vector), *host.tensor_arguments(dst, 4, vector), depth]
    defines = defines | host.requantization(IN1=src, OUT=dst)
    launch(device, entry, dst, vector, width, defines, args, (height, depth * batch))


def copy_3d(device, src, dst, offset):
    for part, whole in host.slices_3d(src, dst[tuple(map(slice, src.shape))]):
        depth, height, width = part.shape
        vector = host.vector_size(16 // dst.dtype.itemsize, width)
        args = [*host.tensor_arguments(part, 3, vector), *host.tensor_arguments(whole, 3, vector)]
        args.append(offset * dst.dtype.itemsize)
        defines = host.requantization(IN1=src, OUT=dst)
        launch(device, "concatenate", dst, vector, width, defines, args, (height, depth))


def in_one_launch(device, sources, dst):
    batch, depth, height, width = host.with_rank(dst, 4).shape
    widths = [source.shape[-1] for source in sources]
    vector = host.vector_size(8, min(widths))
    numbered = {f"IN{number}": source for number, source in enumerate(sources, start=1)}
    defines = {"ELEMENT_SIZE": dst.dtype.itemsize, **host.requantization(**numbered, OUT=dst)}
    for number, end in enumerate(itertools.accumulate(widths[:-1]), start=1):
        defines[f"INPUT{number}_ROTATE_N"] = (end - width % vector) % vector
    args = [arg for tensor in (*sources, dst) for arg in host.tensor_arguments(tensor, 4, vector)]
    args += [depth, *widths[:-1]]
    entry = f"concatenate_width_x{len(sources)}"
    launch(device, entry, dst, vector, width, defines, args, (height, depth * batch))


@concatenation(axis=-1)
def concatenate_width(device, op, *tensors):
    *sources, dst = tensors
    if len(sources) in (2, 4):
        in_one_launch(device, sources, dst)
        return
    for src, offset in with_offsets(sources, -1):
        copy_4d(device, "concatenate_width", src, dst, 16, {"WIDTH_OFFSET": offset})


@concatenation(axis=-2)
def concatenate_height(device, op, *tensors):
    *sources, dst = tensors
    for src, offset in with_offsets(sources, -2):
        # Only here does ACL's host code choose the type by its size.
        defines = {"DATA_TYPE": UNSIGNED_TYPES[dst.dtype.itemsize], "HEIGHT_OFFSET": offset}
        copy_4d(device, "concatenate_height", src, dst, 4, defines)


@concatenation(axis=-3)
def concatenate_depth(device, op, *tensors):
    *sources, dst = tensors
    for src, offset in with_offsets(sources, -3):
        copy_3d(device, src, dst, offset * dst.strides[-3])


@concatenation(axis=-4)
def concatenate_batch(device, op, *tensors):
    *sources, dst = tensors
    for src, offset in with_offsets(sources, -4):
        copy_3d(device, src, dst, offset * dst.strides[-4])
