from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels.im2col import write_patches
from kernelproof.device_impl.backends.opencl.kernels.products import (
    DTYPES,
    Operand,
    finish,
    multiply,
)
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.conv2d import Conv2d
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import to_nchw


@kernel(
    Conv2d,
    backend="opencl",
    dtypes=DTYPES,
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="ignore",
    rounding="even",
)
@packing_views
def opencl_conv2d(device: Device, op: Conv2d, *tensors: DeviceTensor) -> None:
    """im2col, then a matrix product for each image and group.

    In NCHW, im2col with a group for each channel is depthwise im2col.
    """
    src, weights, *_, dst = tensors
    if not dst.size:
        return
    batch, filters, down, across = to_nchw(dst.shape, op.layout)
    groups, per_group, positions = op.groups, filters // op.groups, down * across
    depth, window = to_nchw(weights.shape, op.layout)[1], op.window(weights.shape)
    taps = window.height * window.width
    per_filter = None if weights.channel_axis is None else (per_group, 1, 0, 0, 0)
    by_group = weights.reshape(groups, per_group, *weights.shape[1:])
    grouped = Operand(by_group, weights.zero_point, 3, per_filter)

    # The operands' order follows the layout, so that the sums run the way the output does.
    im2col = Im2Col(window, op.stride, op.pad, op.dilation, layout=op.layout)
    if op.layout == "NCHW":
        patches = device.scratch((batch, groups, positions, depth * taps), src.dtype)
        write_patches(device, im2col.replace(groups=groups), src, patches)
        sums = multiply(device, grouped, Operand(patches, src.zero_point))
        shape = batch, groups, per_group, down, across
        sums, channels = sums.reshape(*shape), (0, per_group, 1, 0, 0)
    else:
        patches = device.scratch((batch, 1, positions, taps * groups * depth), src.dtype)
        write_patches(device, im2col, src, patches)
        patches = patches.reshape(batch, positions, taps, groups, depth).transpose(0, 3, 1, 2, 4)
        sums = multiply(device, Operand(patches, src.zero_point, 2), grouped)
        shape = batch, down, across, groups, per_group
        sums, channels = sums.transpose(0, 2, 1, 3).reshape(*shape), (0, 0, 0, per_group, 1)
    finish(device, op.activation, tensors[:-1], sums, dst.reshape(*shape), channels)
