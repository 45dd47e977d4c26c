"""XNNPACK's convention: size_t, an indirection buffer of pointers, and a permitted overread."""

import numpy as np

import kernelproof as kp

WHEN = {"kind": "max", "layout": "NHWC", "kernel": [2, 3, (1, 3)]}


@kp.kernel(kp.Pooling, backend="simd", when=WHEN, tile=4, overread=12)
def max_pool(device, op, src, dst):
    batch, height, width, channels = src.shape
    pixels = []  # a tap in the padding points to the nearest pixel, which leaves the maximum alone
    for out_y, out_x, tap_y, tap_x in np.ndindex(*dst.shape[1:3], *op.kernel):
        y = min(max(out_y * op.stride.height - op.pad.top + tap_y, 0), height - 1)
        x = min(max(out_x * op.stride.width - op.pad.left + tap_x, 0), width - 1)
        pixels.append(src[0, y, x])
    indirection, params = device.struct(*pixels), device.struct(-np.inf, np.inf)
    window = op.kernel.height * op.kernel.width
    for n in range(batch):
        offset = n * src.strides[0] * src.dtype.itemsize
        args = [len(pixels) // window, window, channels, indirection, offset, dst[n], params]
        device.launch("pointer_arrays.c", "max_pool_c4", args=args)
