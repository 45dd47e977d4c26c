"""torch.compile, in its default mode, with static shapes and no way back to eager mode."""

from collections.abc import Sequence
from functools import partial

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers.torch_plain import (
    ORACLE,
    Function,
    on_device,
    plain_functions,
    ready,
)
from kernelproof.validation.bench.peers.torch_reference import by_reference


def formulations(case: Case, inputs: Sequence[Array], device: str, _threads: int) -> Formulations:
    torch.compiler.reset()  # or the rows would count as recompilations, which are limited
    if case.op.estimated:
        compiler = partial(torch.compile, fullgraph=True, dynamic=False)
        return by_reference(case, inputs, device, compiler)
    tensors = on_device(case, inputs, device)

    def compiled(title: str, function: Function) -> Ready:
        if title == ORACLE:  # any Python may surround an oracle's torch calls
            function = make_fx(function)(*tensors)
        fused = torch.compile(function, fullgraph=True, dynamic=False)
        return ready(partial(fused, *tensors), case.outputs[0])

    return {title: partial(compiled, title, f) for title, f in plain_functions(case).items()}
