from typing import Any

from kernelproof.device_impl.backends.gles.kernels.launching import (
    FLOATS,
    grid_over,
    per_word,
    tensor_defines,
)
from kernelproof.device_impl.backends.gles.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import to_nchw


@kernel(Im2Col, backend="gles", dtypes=FLOATS, strided="any", empty=True)
@packing_views
def gles_im2col(device: Device, op: Im2Col, src: DeviceTensor, dst: DeviceTensor) -> None:
    grouped = dst if op.groups > 1 else dst[:, None]
    channels = to_nchw(src.shape, op.layout)[1]
    device.launch(
        "im2col.comp",
        args=[
            *(dst, grouped.shape, grouped.strides, 0),
            *_patch_args(op, src),
            *(channels // op.groups, op.layout == "NHWC"),
        ],
        grid=grid_over(grouped.shape, per_word(dst)),
        defines=tensor_defines(dst, rank=4),
        variant="generic",
    )


@kernel(DepthwiseIm2Col, backend="gles", dtypes=FLOATS, strided="any", empty=True)
@packing_views
def gles_depthwise_im2col(
    device: Device, op: DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    device.launch(
        "depthwise_im2col.comp",
        args=[dst, dst.shape, dst.strides, 0, *_patch_args(op, src), op.depth_multiplier],
        grid=grid_over(dst.shape, per_word(dst)),
        defines=tensor_defines(dst, rank=4),
        variant="generic",
    )


def _patch_args(op: Im2Col | DepthwiseIm2Col, src: DeviceTensor) -> list[Any]:
    """What patches.glsl takes."""
    size = to_nchw(src.shape, op.layout)[2:]
    window = (op.kernel, op.stride, (op.pad.top, op.pad.left), op.dilation)
    return [src, to_nchw(src.strides, op.layout), size, *window, op.output_extent(*size).width]
