from kernelproof.device_impl.backends.opencl.kernels.patches import DTYPES, write_patches
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.im2col import Im2Col


@kernel(Im2Col, backend="opencl", dtypes=DTYPES, strided=True, empty=True)
def opencl_im2col(device: Device, op: Im2Col, src: DeviceTensor, dst: DeviceTensor) -> None:
    write_patches(device, op, src, dst if op.groups > 1 else dst[:, None])
