from typing import Any

import torch

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function, on_reals


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    return {"softmax": on_reals(case, lambda x: torch.softmax(x, op.axis))}
