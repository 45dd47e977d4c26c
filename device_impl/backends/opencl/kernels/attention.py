from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import pieces
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.heads import head_strides
from kernelproof.dtypes import DType
from kernelproof.ops.attention import Attention

_HEAD_SIZES = range(1025)  # a tile of queries and its sums lie in private memory
_LENGTHS = range(2**30)  # positions are compared in 32-bit lanes
_SHARING_A_BUILD = 256  # head sizes
_GPU_GROUP_SIZE = 32


@kernel(
    Attention,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16"],
    sizes={"d": _HEAD_SIZES, "e": _HEAD_SIZES, "s": _LENGTHS, "t": _LENGTHS},
    strided="any",
    empty=True,
    nan="propagate",
)
@packing_views
def opencl_attention(device: Device, op: Attention, *tensors: DeviceTensor) -> None:
    q, k, v, *mask, dst = tensors
    if not dst.size:
        return
    launcher, lanes = host.Launcher(device, *tensors), host.lanes_for(device, DType.F32)
    (b, h, s, d), (_, g, t, e) = q.shape, v.shape
    operands = (q, k, v, mask[0] if mask else q, dst)
    tiles = pieces(h // g * s, lanes)
    items = b * g * tiles
    job = launcher.indices(
        *(stride for tensor in operands for stride in head_strides(tensor)),
        *(field for extent in (tiles, g, h // g) for field in launcher.axis_fields(extent)),
        *(s, t, d, e, *op.band(s, t), len(mask), items),
    )
    head_size = pieces(max(d, e), _SHARING_A_BUILD) * _SHARING_A_BUILD
    defines = {**host.type_defines(q.dtype), "LANES": lanes, "HEAD_SIZE": head_size}
    args = [*operands, job, op.scale_for(d), op.softcap or 0.0]
    group_size = _GPU_GROUP_SIZE if launcher.on_gpu else 1
    launcher.launch("attention.cl", "attention", args, items, defines, "online", group_size)
