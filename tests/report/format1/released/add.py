import kernelproof as kp


@kp.kernel(kp.Elementwise, backend="simd", when={"kind": "add"}, broadcast=False, dtypes=["F32"])
def add(device, op, a, b, out):
    device.launch("add.c", "add", args=[a, b, out, out.size])
