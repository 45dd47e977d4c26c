"""RMSNorm as an op of your own, and a C kernel for it: `kernelproof check rmsnorm.py`."""

import kernelproof as kp


class RMSNorm(kp.Op):
    inputs = {"x": "... n", "weight": "n"}
    epsilon: float = 1e-5


def reference(calc, op, x, weight, out):
    mean_square = calc.mean(calc.square(x), axis=-1, keepdims=True)
    factor = calc.rsqrt(calc.add(mean_square, op.epsilon))
    return calc.mul(calc.mul(x, factor), weight)


def oracle(op, x, weight):
    from torch.nn.functional import rms_norm  # here, so that workers start without torch

    return rms_norm(x, weight.shape, weight, op.epsilon)


kp.define_op(RMSNorm, reference=reference, oracle=oracle, choices={"epsilon": [1e-5, 0.5]})


@kp.kernel(RMSNorm, backend="simd", dtypes=["F32"])
def rmsnorm(device, op, x, weight, out):
    width = x.shape[-1]
    device.launch("rmsnorm.c", "rmsnorm", args=[x, weight, out, x.size // width, width, op.epsilon])
