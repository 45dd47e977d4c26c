from kernelproof.device_impl.backends.gles.kernels.im2col import patch_args
from kernelproof.device_impl.backends.gles.kernels.launching import (
    FLOATS,
    grid_over,
    per_word,
    tensor_defines,
)
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col


@kernel(DepthwiseIm2Col, backend="gles", dtypes=FLOATS, strided=True, empty=True)
def gles_depthwise_im2col(
    device: Device, op: DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    device.launch(
        "depthwise_im2col.comp",
        args=[dst, dst.shape, dst.strides, 0, *patch_args(op, src), op.depth_multiplier],
        grid=grid_over(dst.shape, per_word(dst)),
        defines=tensor_defines(dst, rank=4),
        variant="generic",
    )
