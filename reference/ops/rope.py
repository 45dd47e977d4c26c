from operator import itemgetter

import numpy as np

from kernelproof.ops.rope import RoPE
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import concatenated
from kernelproof.tensors import Tensor, TensorSpec


def rope(
    calc: Calculator, op: RoPE, x: Tensor, cos: Tensor, sin: Tensor, output: TensorSpec
) -> Expected:
    r, rows, cosine, sine = cos.shape[-1], calc.load(x), calc.load(cos), calc.load(sin)
    parts = (*op.pairs(r), slice(2 * r, None))
    x1, x2, rest = (rows.moved(itemgetter((..., part))) for part in parts)
    y1 = calc.sub(calc.mul(x1, cosine), calc.mul(x2, sine))
    y2 = calc.add(calc.mul(x2, cosine), calc.mul(x1, sine))
    result = concatenated([y1, y2, rest], -1)
    if op.interleaved:
        order = np.argsort(np.concatenate([np.arange(x.shape[-1])[part] for part in parts]))
        result = result.moved(lambda a: a.take(order, -1))
    return calc.store(result, output)
