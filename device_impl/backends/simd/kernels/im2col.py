from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.dtypes import stored_bits
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.ops.window import to_nchw

_TYPES = c.FLOATS + c.QUANTIZED + c.INTEGERS
_LARGEST_STAGE = 1 << 19  # bytes on the stack


@kernel(Im2Col, backend=c.LEVELS, dtypes=_TYPES, strided="any", empty=True)
@packing_views
def simd_im2col(device: Device, op: Im2Col, image: DeviceTensor, patches: DeviceTensor) -> None:
    grouped = patches if op.groups > 1 else patches[:, None]
    channels = to_nchw(image.shape, op.layout)[1]
    unfold(device, op, image, grouped, channels // op.groups, stream=c.is_worth_streaming(patches))


@kernel(DepthwiseIm2Col, backend=c.LEVELS, dtypes=_TYPES, strided="any", empty=True)
@packing_views
def simd_depthwise_im2col(
    device: Device, op: DepthwiseIm2Col, image: DeviceTensor, patches: DeviceTensor
) -> None:
    unfold(device, op, image, patches, 1, op.depth_multiplier, c.is_worth_streaming(patches))


def unfold(
    device: Device,
    op: Im2Col | DepthwiseIm2Col,
    image: DeviceTensor,
    patches: DeviceTensor,
    channels: int,
    repeats: int = 1,
    stream: bool = False,
) -> None:
    """`patches` has the axes batch, group, position and tap."""
    batch, groups = patches.shape[:2]
    size = to_nchw(image.shape, op.layout)[2:]
    positions = op.output_extent(*size)
    job = device.struct(
        *(image, *to_nchw(image.strides, op.layout), patches, *patches.strides[:3]),
        *c.slide_fields(size, positions, op.kernel, op.stride, op.pad, op.dilation),
        *(groups, channels, repeats),
        *(stored_bits(image.zero_point, image.dtype), stored_bits(1, image.dtype), op.bias, stream),
    )
    is_3x3 = op.layout == "NCHW" and op.kernel == (3, 3) and op.dilation == (1, 1)
    pitch = max(op.pad.left + size[1], positions.width * op.stride.width + 3)
    staged = 3 * channels * pitch * image.dtype.itemsize
    entry = "nchw_3x3" if is_3x3 and 0 < staged <= _LARGEST_STAGE else op.layout.lower()
    device.launch(
        "im2col.c",
        entry,
        args=[job],
        defines={"ELEMENT": f"uint{8 * image.dtype.itemsize}_t"},
        variant=entry + c.STREAMED * stream,
        **c.work(device, batch * groups * positions.height, patches.size),
    )
