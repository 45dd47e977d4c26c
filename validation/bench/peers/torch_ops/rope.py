from functools import partial
from typing import Any

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function, on_reals
from kernelproof.validation.oracle.rope import rope


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    return {"products and a stack": on_reals(case, partial(rope, op))}
