"""FP8 kernels in CUDA. Check with: kernelproof check fp8_kernels.py"""

import kernelproof as kp

TYPES = {"F8E4M3": "__NV_E4M3", "F8E5M2": "__NV_E5M2"}


def launch(device, entry, *args, count):
    device.launch("fp8.cu", entry, args=[*args, count], grid=count, local=128)


@kp.kernel(kp.Quantize, backend="cuda", out_dtypes=list(TYPES))
def quantize(device, op, x, y):
    launch(device, f"quantize<{TYPES[y.dtype]}>", x, y, y.scale, op.saturate, count=y.size)


@kp.kernel(kp.Dequantize, backend="cuda", dtypes=list(TYPES))
def dequantize(device, op, x, y):
    launch(device, f"dequantize<{TYPES[x.dtype]}>", x, y, x.scale, count=y.size)


@kp.kernel(kp.MatMul, backend="cuda", dtypes=list(TYPES), when={"rank": 2})
def matmul(device, op, a, b, c):
    entry = f"matmul<{TYPES[a.dtype]}, {TYPES[b.dtype]}>"
    launch(device, entry, a, b, c, a.scale * b.scale, *b.shape, count=c.size)
