from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.concatenate import copy
from kernelproof.device_impl.backends.simd.kernels.im2col import unfold
from kernelproof.device_impl.backends.simd.kernels.matmul import PRODUCT_TYPES, multiply
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.conv2d import Conv2d
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import to_nchw


@kernel(
    Conv2d,
    backend=c.LEVELS,
    dtypes=PRODUCT_TYPES,
    when={"activation": ANY},
    strided="any",
    empty=True,
    nan="propagate",
    rounding="even",
)
@packing_views
def simd_conv2d(device: Device, op: Conv2d, *tensors: DeviceTensor) -> None:
    """im2col, then a product of patches and filters for each image and group.

    With a group for each channel, the first step is depthwise im2col.
    """
    *inputs, out = tensors
    image, weights = inputs[:2]
    batch, outputs, down, across = to_nchw(out.shape, op.layout)
    channels, window = to_nchw(weights.shape, op.layout)[1], op.window(weights.shape)
    groups, depth = op.groups, channels * window.height * window.width

    patches = device.scratch((batch, groups, down * across, depth), c.type_name(image.dtype))
    im2col = Im2Col(window, op.stride, op.pad, op.dilation, layout=op.layout)
    unfold(device, im2col, image, patches, channels)
    filters = _dense(device, weights).reshape(groups, outputs // groups, depth).transpose(0, 2, 1)

    # Padding between the output's rows makes each of them a product of its own.
    pixels = out if op.layout == "NHWC" else out.transpose(0, 2, 3, 1)
    in_one = pixels.strides[1] == across * pixels.strides[2]
    rows = (1, down * across) if in_one else (down, across)
    a = patches.reshape(batch, groups, *rows, depth).transpose(0, 2, 1, 3, 4)
    products = pixels.reshape(batch, *rows, groups, outputs // groups).transpose(0, 1, 3, 2, 4)
    multiply(device, a, filters, products, inputs, op.activation, groups)


def _dense(device: Device, weights: DeviceTensor) -> DeviceTensor:
    if weights.host.flags.c_contiguous:
        return weights
    dense = device.scratch(weights.shape, c.type_name(weights.dtype))
    copy(device, weights, dense)
    return dense
