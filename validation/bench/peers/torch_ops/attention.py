from functools import partial
from typing import Any

from torch.nn.functional import scaled_dot_product_attention

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_plain import Function, on_reals
from kernelproof.validation.oracle.attention import attention


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    s, t = case.inputs[0].shape[2], case.inputs[1].shape[2]
    first, last = op.band(s, t)
    is_causal = last == 0 and len(case.inputs) == 3
    if op.softcap or first > 1 - s or (last < t - 1 and not is_causal):
        return {"softmax between two products": on_reals(case, partial(attention, op))}

    fused = partial(
        scaled_dot_product_attention, is_causal=is_causal, scale=op.score_scale, enable_gqa=True
    )
    return {"scaled_dot_product_attention": on_reals(case, fused)}
