from typing import Any

import torch

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    shape = case.outputs[0].shape

    def selected(data: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return data.index_select(op.axis, indices.flatten()).view(shape)

    return {"index_select": selected}
