"""CMSIS-NN's convention: structs, a workspace whose size the library tells, and a status."""

import kernelproof as kp

WHEN = {"kind": "avg", "layout": "NHWC", "exclude_padding": True, "same_quantization": True}
SOURCE = "structs_and_status.c"


@kp.kernel(kp.Pooling, backend=["simd", "simd:neon"], dtypes=["QASYMM8_SIGNED"], when=WHEN)
def average_pool(device, op, src, dst):
    size = device.launch(SOURCE, "average_pool_buffer_size", args=[src.shape[3]])
    context = device.struct(device.scratch(size // 4, "S32"), int(size))
    params = device.struct(*op.stride[::-1], op.pad.left, op.pad.top, -128, 127)
    window = device.struct(1, *op.window(*src.shape[1:3]), 1)
    args = [context, params, device.struct(*src.shape), src, window, device.struct(*dst.shape), dst]
    status = device.launch(SOURCE, "average_pool_s8", args=args)
    assert status == 0
