"""A GLSL ES compute shader."""

import kernelproof as kp


@kp.kernel(kp.Elementwise, backend="gles", when={"kind": "prelu"}, broadcast=False)
def prelu(device, op, x, slope, y):
    device.launch("prelu.comp", args=[x, slope, y, y.size], grid=y.size)
