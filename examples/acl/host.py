"""What Arm Compute Library's host code does for every OpenCL kernel: arguments and a build."""

import itertools
import os
from pathlib import Path

import kernelproof as kp

IMAGE_TYPES = ["F32", "F16", "QASYMM8", "QASYMM8_SIGNED"]
CL_TYPES = {
    "F32": "float",
    "F16": "half",
    "U8": "uchar",
    "S16": "short",
    "S32": "int",
    "QASYMM8": "uchar",
    "QASYMM8_SIGNED": "char",
    "QSYMM16": "short",
}


def kernel_folder():
    folder = Path(os.environ.get("ACL_SOURCE", ""), "src/core/CL/cl_kernels").expanduser()
    if not (folder / "helpers.h").is_file():
        raise kp.UsageError(f"set ACL_SOURCE to ACL's source tree; there is no {folder}/helpers.h")
    return folder.absolute()


KERNELS = kernel_folder()


def launch(device, file, entry, defines, args, grid):
    """Run a kernel of the tree. A define that is False is left out, since ACL asks with #ifdef."""
    defines = {name: value for name, value in defines.items() if value is not False}
    if defines["DATA_TYPE"] == "half":
        defines["ARM_COMPUTE_OPENCL_FP16_ENABLED"] = 1
    device.launch(KERNELS / file, entry, args=args, grid=grid, defines=defines, includes=[KERNELS])


def tensor_arguments(tensor, rank, vector=1):
    """What IMAGE_DECLARATION (rank 2), TENSOR3D_DECLARATION and TENSOR4D_DECLARATION take.

    That is the buffer, a stride and a step for each axis from the innermost on, and the first
    element's offset, all in bytes. A step is the distance from one work item to the next.
    """
    itemsize = tensor.dtype.itemsize
    tensor = with_rank(tensor, rank)
    arguments = [tensor.buffer]
    for axis in range(rank):
        stride = tensor.strides[-1 - axis] * itemsize
        # An axis of extent 1 may be broadcast, so work items must not move along it.
        step = 0 if tensor.shape[-1 - axis] == 1 else stride * (vector if axis == 0 else 1)
        arguments += [stride, step]
    return [*arguments, tensor.offset * itemsize]


def with_rank(tensor, rank):
    """With leading axes of extent 1, if it has fewer."""
    return tensor[(None,) * (rank - len(tensor.shape))]


def slices_3d(*tensors):
    """A kernel on three axes is launched once for each index of the others, which may broadcast.

    Its third axis may have any stride, so it gets the longest, and the launches stay few.
    """
    rank = max(3, *(len(tensor.shape) for tensor in tensors))
    tensors = [with_rank(tensor, rank) for tensor in tensors]
    extents = [max(tensor.shape[axis] for tensor in tensors) for axis in range(rank - 2)]
    order = sorted(range(rank - 2), key=extents.__getitem__)
    tensors = [tensor.transpose(*order, rank - 2, rank - 1) for tensor in tensors]
    outer = sorted(extents)[:-1]
    for index in itertools.product(*map(range, outer)):
        yield [t[tuple(i % n for i, n in zip(index, t.shape, strict=False))] for t in tensors]


def vector_size(widest, extent):
    """The widest vector that fits a row. A row of 3 is one vector."""
    if extent == 3 <= widest:
        return 3
    return min(widest, 1 << (extent.bit_length() - 1))


def vectors_in(extent, vector):
    return -(-extent // vector)


def float_literal(value):
    return f"{value:#.9g}f"


def quantization(**tensors):
    """The defines OFFSET_name and SCALE_name of each tensor."""
    defines = {}
    for name, tensor in tensors.items():
        defines[f"OFFSET_{name}"] = tensor.zero_point
        defines[f"SCALE_{name}"] = float_literal(tensor.scale)
    return defines


def requantization(**tensors):
    """The same, but only if the tensors differ in them."""
    differ = len({(tensor.scale, tensor.zero_point) for tensor in tensors.values()}) > 1
    return quantization(**tensors) if differ else {}
