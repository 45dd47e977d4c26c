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
    r, rows = cos.shape[-1], calc.load(x)
    parts = [np.arange(x.shape[-1])[part] for part in (*op.pairs(r), slice(2 * r, None))]
    x1, x2, rest = (rows.moved(itemgetter((..., part))) for part in parts)
    y1 = calc.sub(calc.mul(x1, cos), calc.mul(x2, sin))
    y2 = calc.add(calc.mul(x2, cos), calc.mul(x1, sin))
    order = np.argsort(np.concatenate(parts))
    return calc.store(concatenated([y1, y2, rest], -1).moved(lambda a: a[..., order]), output)
