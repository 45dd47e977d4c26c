from kernelproof.device_impl.backends.simd.kernels import common as c
from kernelproof.device_impl.backends.simd.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.heads import head_strides
from kernelproof.ops.attention import Attention

_HEAD_SIZES = range(1025)  # a tile of queries and its sums lie on the stack
_LENGTHS = range(2**30)  # positions are compared in 32-bit lanes


@kernel(
    Attention,
    backend=c.LEVELS,
    dtypes=c.FLOATS,
    sizes={"d": _HEAD_SIZES, "e": _HEAD_SIZES, "s": _LENGTHS, "t": _LENGTHS},
    strided="any",
    empty=True,
    nan="propagate",
)
@packing_views
def simd_attention(device: Device, op: Attention, *tensors: DeviceTensor) -> None:
    q, k, v, *mask, out = tensors
    if not out.size:
        return
    (b, h, s, d), (_, g, t, e) = q.shape, v.shape
    operands = (q, k, v, mask[0] if mask else q, out)
    job = device.struct(
        *(field for x in operands for field in (*c.tensor_fields(x), *head_strides(x))),
        *(c.type_number(q), len(mask), op.scale_for(d), op.softcap or 0.0),
        *(g, h // g, s, t, d, e, *op.band(s, t)),
    )
    steps = b * h * s * t * (d + e) // 8  # a product costs far less than a pass through memory
    device.launch("attention.c", "attention", args=[job], **c.work(device, b * h * s, steps))
