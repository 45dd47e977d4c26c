from kernelproof.device_impl.backends.gles.kernels.launching import grid_of, tensor_defines, widened
from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.packing import from_lowest, packing_with
from kernelproof.tensors import MAX_RANK


def _copy(device: Device, src: DeviceTensor, dst: DeviceTensor) -> None:
    (src_words, src_start), (dst_words, dst_start) = from_lowest(src), from_lowest(dst)
    device.launch(
        "strided_copy.comp",
        args=[
            *(
                dst_words,
                widened(dst.shape, MAX_RANK, 1),
                widened(dst.strides, MAX_RANK, 0),
                dst_start,
            ),
            *(src_words, widened(src.strides, MAX_RANK, 0), src_start),
        ],
        grid=grid_of(dst.size),
        defines=tensor_defines(dst, MAX_RANK),
        variant="view",
    )


packing_views = packing_with(_copy)
