from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import pieces
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.heads import head_strides
from kernelproof.ops.rope import RoPE


@kernel(
    RoPE,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16"],
    strided="any",
    in_place=True,
    empty=True,
    nan="propagate",
)
@packing_views
def opencl_rope(device: Device, op: RoPE, *tensors: DeviceTensor) -> None:
    x, cos = tensors[:2]
    if not x.size:
        return
    launcher, lanes = host.Launcher(device, *tensors), host.lanes_for(device, x.dtype)
    (b, h, s, d), r = x.shape, cos.shape[1]
    parts = pieces(d, 2 * launcher.run(lanes))
    items = b * h * s * parts
    args = [
        *tensors,
        *(launcher.indices(*head_strides(tensor)) for tensor in tensors),
        *map(launcher.axis, (h, s, parts)),
        *(d, r, int(op.interleaved), items),
    ]
    aligned = launcher.aligned(lanes, d, r, *(step for t in tensors for step in head_strides(t)))
    defines = {**host.type_defines(x.dtype), **host.vector_defines(lanes, aligned)}
    variant = "interleaved" if op.interleaved else "halves"
    launcher.launch("rope.cl", "rope", args, items, defines, variant)
