from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.heads import head_strides
from kernelproof.ops.rope import RoPE


@kernel(
    RoPE,
    backend=c.LEVELS,
    dtypes=c.FLOATS,
    strided="any",
    in_place=True,
    empty=True,
    nan="propagate",
)
@packing_views
def simd_rope(device: Device, op: RoPE, *tensors: DeviceTensor) -> None:
    x, cos = tensors[:2]
    b, h, s, d = x.shape
    rows = (field for t in tensors for field in (*c.tensor_fields(t), *head_strides(t)))
    stream = not op.interleaved and c.is_worth_streaming(tensors[-1])
    job = device.struct(*rows, c.type_number(x), int(op.interleaved), h, s, d, cos.shape[1], stream)
    variant = "rope" + c.STREAMED * stream
    device.launch(
        "rope.c", "rope", args=[job], variant=variant, **c.work(device, b * h * s, x.size)
    )
