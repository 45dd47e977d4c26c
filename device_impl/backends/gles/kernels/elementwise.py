from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.gles.kernels.launching import (
    ACTIVATION_DEFINES,
    FLOATS,
    grid_over,
    per_word,
    tensor_defines,
    widened,
)
from kernelproof.device_impl.backends.gles.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.adapter_helpers import activation_fields
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.elementwise import Elementwise
from kernelproof.strides import broadcast_strides
from kernelproof.tensors import MAX_RANK


@kernel(
    Elementwise,
    backend="gles",
    dtypes=FLOATS,
    when={"activation": ANY},
    strided="any",
    in_place=True,
    empty=True,
)
@packing_views
def gles_elementwise(
    device: Device, op: Elementwise, x: DeviceTensor, y: DeviceTensor, dst: DeviceTensor
) -> None:
    shape = widened(dst.shape, MAX_RANK, 1)
    device.launch(
        "elementwise.comp",
        args=[
            *(dst, shape, broadcast_strides(dst.shape, dst.strides, MAX_RANK), 0),
            *activation_fields(op.activation),
            *(x, broadcast_strides(x.shape, x.strides, MAX_RANK)),
            *(y, broadcast_strides(y.shape, y.strides, MAX_RANK)),
        ],
        grid=grid_over(shape, per_word(dst)),
        defines={**tensor_defines(dst, MAX_RANK), **ACTIVATION_DEFINES, op.kind.upper(): 1},
        variant=op.kind,
    )
