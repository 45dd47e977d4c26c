"""A prebuilt library. Build it first: cc -O2 -shared -fPIC mul.c -o libmul.so"""

import numpy as np

import kernelproof as kp


@kp.kernel(kp.Elementwise, backend="simd", when={"kind": "mul"}, broadcast=False)
def mul(device, op, a, b, product):
    # Without debug information there is no signature to read, so numpy types say what C expects.
    args = [a, b, product, np.uint64(product.size)]
    status = device.launch("libmul.so", "mul_f32", args=args, returns=np.int32)
    assert status == 0
