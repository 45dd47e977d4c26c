import kernelproof as kp


@kp.kernel(kp.Elementwise, backend="simd", when={"kind": "sub"}, broadcast=False, dtypes=["F32"])
def sub(device, op, a, b, out):
    device.launch("sub.c", "sub", args=[a, b, out, out.size])


@kp.matches(lambda x: x.square().mean(-1), inputs={"x": "rows n"}, dtypes=["F32"])
def mean_square(x):
    return (x * x).sum(-1) / x.shape[-1]
