from kernelproof.device_impl.backends.opencl.kernels.patches import DTYPES, write_patches
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col


@kernel(DepthwiseIm2Col, backend="opencl", dtypes=DTYPES, strided=True, empty=True)
def opencl_depthwise_im2col(
    device: Device, op: DepthwiseIm2Col, src: DeviceTensor, dst: DeviceTensor
) -> None:
    """This is im2col with a group for each output plane."""
    write_patches(device, op, src, dst)
