"""C++ with AVX2 intrinsics, and C with NEON intrinsics, which runs emulated on an x86 machine."""

import kernelproof as kp

DENSE = {"broadcast": False, "in_place": True, "empty": True}


@kp.kernel(kp.Elementwise, backend="simd:avx2", when={"kind": "add"}, tile=8, **DENSE)
def add_avx2(device, op, a, b, total):
    device.launch("add_avx2.cpp", "add", args=[a, b, total, total.size])


SATURATING = {"kind": "add", "overflow": "saturate"}


@kp.kernel(kp.Elementwise, backend="simd:neon", dtypes=["U8"], when=SATURATING, tile=16, **DENSE)
def add_neon(device, op, a, b, total):
    device.launch("add_neon.c", "add_saturating", args=[a, b, total, total.size])
