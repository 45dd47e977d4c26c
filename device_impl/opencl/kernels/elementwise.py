from itertools import compress

from kernelproof.constraints import ANY
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.device import Device, DeviceTensor
from kernelproof.device_impl.opencl.kernels import launching as cl
from kernelproof.device_impl.opencl.kernels.rows import Walk, broadcast_strides, row_and_outer
from kernelproof.ops.elementwise import KINDS, Elementwise


@kernel(
    Elementwise,
    backend="opencl",
    dtypes=[*cl.FLOATS, "BF16", *cl.QUANTIZED_8, *cl.QUANTIZED_16, *cl.INTEGERS],
    when={"activation": ANY},
    strided=True,
    in_place=True,
    empty=True,
    nan="ignore",
    rounding="even",
)
def opencl_elementwise(
    device: Device, op: Elementwise, x: DeviceTensor, y: DeviceTensor, dst: DeviceTensor
) -> None:
    if not dst.size:
        return
    launcher = cl.Launcher(device, x, y, dst)
    strides = [broadcast_strides(tensor, len(dst.shape)) for tensor in (x, y, dst)]
    lanes = cl.lanes_for(device, dst.dtype)
    row, outer = row_and_outer(dst.shape, *strides)
    walk = Walk(launcher, lanes, row, outer)
    vector_strides = [stride for axis in outer for stride in compress(axis.strides, row.strides)]
    aligned = launcher.aligned(lanes, row.extent, *vector_strides)
    defines = {**cl.type_defines(dst.dtype), **walk.defines, **cl.vector_defines(lanes, aligned)}
    variant = "quantized" if dst.dtype.is_quantized else "float"
    if dst.dtype.is_integer:
        variant, defines["UNSIGNED"] = "integer", cl.bits_defines(dst.dtype)["ELEMENT"]
    operation = cl.packed(
        *(KINDS.index(op.kind), op.overflow == "saturate", op.int_division == "floor"),
        *cl.activation_fields(op.activation),
        *(*cl.quantization(x), *cl.quantization(y), *cl.quantization(dst)),
    )
    args = [x, y, dst, operation, walk.struct]
    launcher.launch("elementwise.cl", "elementwise", args, walk.items, defines, variant)
