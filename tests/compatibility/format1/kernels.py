"""The declarations that the stored exports, known failures and replay lines were made with."""

import numpy as np

import kernelproof as kp


@kp.value_generator("ramp")
def ramp(random, case, index):
    shape = case.inputs[index].shape
    return np.arange(shape[-1]) + random.uniform(shape, 0, 0.25)


@kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"}, dtypes=["F32"])
def add_without_tail(device, op, a, b, out):
    out.array[...] = a.array + b.array
    out.array[..., out.shape[-1] // 4 * 4 :] = 0


@kp.kernel(
    kp.Elementwise, backend="numpy", when={"kind": "sub", "overflow": kp.ANY}, dtypes=["S16"]
)
def sub_that_wraps(device, op, a, b, out):
    np.subtract(a.array, b.array, out=out.array)
