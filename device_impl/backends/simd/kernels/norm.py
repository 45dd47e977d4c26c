import math

from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.norm import Norm


@kernel(Norm, backend=c.LEVELS, dtypes=c.FLOATS, strided="any", in_place=True, empty=True)
@packing_views
def simd_norm(device: Device, op: Norm, *tensors: DeviceTensor) -> None:
    x, *affine, out = tensors
    weight, bias, *_ = *affine, x, x
    fields = (field for tensor in (x, weight, bias, out) for field in c.tensor_fields(tensor))
    how = c.type_number(x), len(affine), int(op.kind == "layer"), op.epsilon, x.shape[-1]
    axes = c.axes_fields(x.shape[:-1], x.strides[:-1], out.strides[:-1])
    stream = c.is_worth_streaming(out)
    device.launch(
        "norm.c",
        "norm",
        args=[device.struct(*fields, *how, stream), device.struct(*axes)],
        variant=op.kind + c.STREAMED * stream,
        **c.work(device, math.prod(x.shape[:-1]), x.size),
    )
