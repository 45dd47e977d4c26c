"""An op of your own on FP8 tensors: a product whose weights have a scale for each block of K.

kernelproof check examples/fp8_block_scales.py
"""

import numpy as np

import kernelproof as kp


class BlockScaledMatMul(kp.Op):
    block: int = 128
    inputs = {"a": "m k", "b": "k n", "scales": kp.Operand("blocks n", "F32", within=(0.01, 4))}
    outputs = {"out": kp.Operand("m n", "F32")}
    computed_axes = {"blocks": lambda k, block: -(-k // block)}
    extra_types = ["F8E4M3", "F8E5M2"]


def reference(calc, op, a, b, scales, out):
    total = calc.exact(np.zeros(out.shape))
    for index, start in enumerate(range(0, a.shape[1], op.block)):
        stop = start + op.block
        sums = calc.dot(a.sliced(1, start, stop), b.sliced(0, start, stop))
        total = calc.add(total, calc.mul(sums, scales.sliced(0, index, index + 1)))
    return total


def oracle(op, a, b, scales):
    return a @ (b * scales.repeat_interleave(op.block, 0)[: len(b)])


kp.define_op(
    BlockScaledMatMul,
    reference=reference,
    oracle=oracle,
    choices={"block": [128, 256], "values": ["full_range", "any_code", "small", "few_terms"]},
    sizes={"k": range(1, 2050)},
    cases=[{"k": k, "block": 256} for k in (256, 257, 384, 1024)],
)


@kp.kernel(BlockScaledMatMul, backend="numpy", dtypes=["F8E4M3", "F8E5M2"])
def block_scaled_matmul(device, op, a, b, scales, out):
    x, weights = a.array.astype(np.float32), b.array.astype(np.float32)
    total = np.zeros(out.shape, np.float32)
    for index, scale in enumerate(scales.array):
        block = slice(index * op.block, (index + 1) * op.block)
        total += (x[:, block] @ weights[block]) * scale
    out.array[...] = total * (a.scale * b.scale)
