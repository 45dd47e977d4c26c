"""torch.compile, in its default mode, with static shapes and no way back to eager mode."""

from collections.abc import Sequence
from functools import partial

import torch

from kernelproof.cases import Case
from kernelproof.dtypes import Array
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers.torch_plain import (
    Function,
    on_device,
    plain_functions,
    ready,
)


def formulations(case: Case, inputs: Sequence[Array], device: str, _threads: int) -> Formulations:
    torch.compiler.reset()  # or the rows would count as recompilations, which are limited
    tensors = on_device(case, inputs, device)

    def compiled(function: Function) -> Ready:
        fused = torch.compile(function, fullgraph=True, dynamic=False)
        return ready(partial(fused, *tensors), case.outputs[0])

    return {title: partial(compiled, function) for title, function in plain_functions(case).items()}
