from functools import partial
from typing import Any

import torch

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_eager import Call, Operands, in_order, requantizing
from kernelproof.validation.bench.peers.torch_plain import (
    Function,
    converter,
    from_nchw,
    storer,
    to_nchw,
)


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    axis, result = op.axis, case.outputs[0]
    store = storer(result)
    steps = [None if s.quantization == result.quantization else converter(s) for s in case.inputs]

    def cat(*inputs: torch.Tensor) -> torch.Tensor:
        pairs = zip(steps, inputs, strict=True)
        return torch.cat([x if step is None else store(step(x)) for step, x in pairs], axis)

    return {"cat": cat}


def _cat_into(p: Operands) -> Call:
    plain_copy = len({spec.quantization for spec in p.case.tensors}) == 1
    return partial(torch.cat, p.inputs, p.op.axis, out=p.out) if plain_copy else None


def _into_slices(p: Operands) -> Call:
    slices, spec = p.out.split([x.shape[p.op.axis] for x in p.inputs], p.op.axis), p.case.outputs[0]
    steps = [
        partial(part.copy_, x)
        if source.quantization == spec.quantization
        else requantizing([(x, source)], part, spec)
        for part, x, source in zip(slices, p.inputs, p.case.inputs, strict=True)
    ]
    return partial(in_order, steps, lambda: p.out)


def _quantized_cat(p: Operands) -> Call:
    if not p.quantized or p.out.is_cuda or p.out.ndim != 4 or p.op.axis % 4 != 3:
        return None
    parts = [to_nchw(x, "NHWC") for x in p.quantized_inputs()]
    quantization = p.case.outputs[0].quantization
    return lambda: from_nchw(torch.ops.quantized.cat(parts, 1, *quantization), "NHWC")


def has_leaner(_case: Case) -> bool:
    return True


EAGER = {
    "cat, out=": _cat_into,
    "slice by slice": _into_slices,
    "quantized cat, channels_last": _quantized_cat,
}
