from typing import Any

import torch
from torch.nn import functional

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function, from_nchw, on_reals, to_nchw
from kernelproof.validation.oracle.activation import activated


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    layout, activation = op.layout, op.activation
    window = tuple(op.stride), (op.pad.top, op.pad.left), tuple(op.dilation), op.groups

    def convolved(
        x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        y = functional.conv2d(to_nchw(x, layout), to_nchw(w, layout), bias, *window)
        return from_nchw(activated(activation, y), layout)

    return {"conv2d": on_reals(case, convolved)}
