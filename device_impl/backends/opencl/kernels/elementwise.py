from itertools import compress

from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.opencl.kernels import host
from kernelproof.device_impl.backends.opencl.kernels.rows import Walk
from kernelproof.device_impl.backends.opencl.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import (
    activation_fields,
    row_and_outer,
)
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.elementwise import KINDS, Elementwise
from kernelproof.strides import broadcast_strides


@kernel(
    Elementwise,
    backend="opencl",
    dtypes=[*host.FLOATS, "BF16", *host.QUANTIZED_8, *host.QUANTIZED_16, *host.INTEGERS],
    when={"activation": ANY},
    strided="any",
    in_place=True,
    empty=True,
    nan="ignore",
    rounding="even",
)
@packing_views
def opencl_elementwise(
    device: Device, op: Elementwise, x: DeviceTensor, y: DeviceTensor, dst: DeviceTensor
) -> None:
    if not dst.size:
        return
    launcher = host.Launcher(device, x, y, dst)
    strides = [broadcast_strides(t.shape, t.strides, len(dst.shape)) for t in (x, y, dst)]
    lanes = host.lanes_for(device, dst.dtype)
    row, outer = row_and_outer(dst.shape, *strides)
    walk = Walk(launcher, lanes, row, outer, host.batch_for(dst.dtype))
    vector_strides = [stride for axis in outer for stride in compress(axis.strides, row.strides)]
    aligned = launcher.aligned(lanes, row.extent, *vector_strides)
    defines = {
        **host.type_defines(dst.dtype),
        **walk.defines,
        **host.vector_defines(lanes, aligned),
    }
    variant = "quantized" if dst.dtype.is_quantized else "float"
    if dst.dtype.is_integer:
        variant, defines["UNSIGNED"] = "integer", host.bits_defines(dst.dtype)["ELEMENT"]
    operation = host.packed(
        *(KINDS.index(op.kind), op.overflow == "saturate", op.int_division == "floor"),
        *activation_fields(op.activation),
        *(*host.quantization(x), *host.quantization(y), *host.quantization(dst)),
    )
    args = [x, y, dst, operation, walk.struct]
    launcher.launch("elementwise.cl", "elementwise", args, walk.items, defines, variant)
