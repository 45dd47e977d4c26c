from kernelproof.constraints import ANY
from kernelproof.device_impl.backends.gles.kernels.launching import (
    FLOATS,
    grid_over,
    per_word,
    tensor_defines,
    widened,
)
from kernelproof.device_impl.backends.gles.kernels.strided_copy import packing_views
from kernelproof.device_impl.declaration import kernel
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.ops.concatenate import Concatenate
from kernelproof.tensors import MAX_RANK


@kernel(Concatenate, backend="gles", dtypes=FLOATS, when={"only": ANY}, strided="any", empty=True)
@packing_views
def gles_concatenate(device: Device, op: Concatenate, *tensors: DeviceTensor) -> None:
    *inputs, dst = tensors
    start = 0
    for index, src in enumerate(inputs):
        if op.only in (None, index):
            shape = widened(src.shape, MAX_RANK, 1)
            device.launch(
                "concatenate.comp",
                args=[
                    *(dst, shape, widened(dst.strides, MAX_RANK, 0), start),
                    *(src, widened(src.strides, MAX_RANK, 0)),
                ],
                grid=grid_over(shape, per_word(dst)),
                defines=tensor_defines(dst, MAX_RANK),
                variant="copy",
            )
        start += src.shape[op.axis] * dst.strides[op.axis]
