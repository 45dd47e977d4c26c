from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.runtime.adapter_helpers import Axis, merged
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.packing import packing_with


def _copy(device: Device, source: DeviceTensor, to: DeviceTensor) -> None:
    axes = merged(to.shape, to.strides, source.strides) or [Axis(1, (0, 0))]
    fields = (field for extent, strides in axes for field in (extent, *strides, 0))
    device.launch(
        "strided_copy.c",
        "strided_copy",
        args=[to, source, to.dtype.itemsize, device.struct(*fields)],
        variant="view",
        **c.work(device, to.size, to.size),
    )


packing_views = packing_with(_copy)
