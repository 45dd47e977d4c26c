from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import rows_struct
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import merged
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.norm import Norm


@kernel(
    Norm, backend="opencl", dtypes=[*host.FLOATS, "BF16"], strided="any", in_place=True, empty=True
)
@packing_views
def opencl_norm(device: Device, op: Norm, *tensors: DeviceTensor) -> None:
    src, *affine, dst = tensors
    if not dst.size:
        return
    launcher, lanes = host.Launcher(device, *tensors), host.lanes_for(device, dst.dtype)
    *rows, length = dst.shape
    outer = merged(rows, src.strides[:-1], (0,) * len(rows), dst.strides[:-1])
    aligned = launcher.aligned(lanes, length, *(s for axis in outer for s in axis.strides))
    defines = {**host.type_defines(dst.dtype), **launcher.line_defines()}
    defines |= host.vector_defines(lanes, aligned)
    weight, bias, *_ = *affine, src, src
    args = [src, weight, bias, dst, len(affine), int(op.kind == "layer"), op.epsilon, length]
    args.append(rows_struct(launcher, outer))
    group_size = defines["GROUP_SIZE"]
    items = dst.size // length * group_size
    launcher.launch("norm.cl", "norm", args, items, defines, op.kind, group_size)
