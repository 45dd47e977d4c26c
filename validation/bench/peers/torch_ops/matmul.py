from functools import partial
from typing import Any

import torch

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_eager import Call, Operands, in_order
from kernelproof.validation.bench.peers.torch_plain import Function, on_reals
from kernelproof.validation.oracle.activation import activated


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op

    def product(a: torch.Tensor, b: torch.Tensor, *bias: torch.Tensor) -> torch.Tensor:
        return activated(op.activation, a @ b + bias[0] if bias else a @ b)

    return {"matmul": on_reals(case, product)}


def _matmul_into(p: Operands) -> Call:
    if p.quantized or len(p.inputs) > 2:
        return None
    return partial(in_order, [partial(torch.matmul, *p.inputs, out=p.out)], p.activate)


EAGER = {
    "matmul, out=": _matmul_into,
}
