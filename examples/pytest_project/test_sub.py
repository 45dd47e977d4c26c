"""Kernels in a test file: pytest -n auto --kp-known-failures=known.toml"""

import numpy as np

import kernelproof as kp


@kp.kernel(kp.Elementwise, backend="numpy", dtypes=["F32", "S16"], when={"kind": "sub"})
def sub(device, op, a, b, difference):
    np.subtract(a.array, b.array, out=difference.array)
