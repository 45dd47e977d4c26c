"""Any Python callable, checked from a script or a notebook: python from_python.py"""

import numpy as np

import kernelproof as kp


@kp.kernel(kp.Concatenate, backend="numpy", dtypes=["F32", "S16"], strided=True, empty=True)
def concatenate(device, op, *tensors):
    *inputs, output = (tensor.array for tensor in tensors)
    np.concatenate(inputs, op.axis, out=output)


if __name__ == "__main__":
    results = kp.check(concatenate)
    print(results)
    assert results.passed
