from functools import partial
from typing import Any

from torch.nn import functional

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function, on_reals
from kernelproof.validation.oracle.activation import activated

# The oracle spells these out in several steps.
_FUSED: dict[str, Function] = {"swish(1)": functional.silu, "gelu": functional.gelu}


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    function = _FUSED.get(str(op.activation), partial(activated, op.activation))
    return {op.activation.name: on_reals(case, function)}
