from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_eager import Call, Operands, requantizing
from kernelproof.validation.bench.peers.torch_plain import Function, by_oracle, on_reals
from kernelproof.validation.oracle.activation import activated


def plain(case: Case) -> dict[str, Function]:
    op: Any = case.op
    function, activation = binary_function(op.kind), op.activation
    if function is None:
        return by_oracle(case)
    return {op.kind: on_reals(case, lambda x, y: activated(activation, function(x, y)))}


def binary_function(kind: str) -> Function | None:
    """torch's own function for a kind of elementwise op."""
    names = {"min": "minimum", "max": "maximum", "power": "pow"}
    return (
        getattr(torch, names.get(kind, kind))
        if kind in (*names, "add", "sub", "mul", "div")
        else None
    )


def _binary_into(p: Operands) -> Call:
    function = binary_function(p.op.kind)
    if p.quantized or function is None:
        return None

    def call() -> Tensor:
        function(*p.inputs, out=p.out)
        return p.activate()

    return call


def _add_relu(p: Operands) -> Call:
    fits = (p.op.kind, p.activation, p.case.dtype, p.out.is_cuda) == ("add", "relu", "F32", False)
    return partial(torch._add_relu, *p.inputs, out=p.out) if fits else None


def _quantized_binary(p: Operands, engine: str) -> Call:
    if not p.quantized or p.out.is_cuda or engine not in torch.backends.quantized.supported_engines:
        return None
    function = getattr(torch.ops.quantized, p.op.kind + "_relu" * (p.activation == "relu"))
    inputs = p.quantized_inputs()

    def call() -> Tensor:
        torch.backends.quantized.engine = engine
        return function(*inputs, *p.case.outputs[0].quantization)  # type: ignore[no-any-return]

    return call


def _folded_add(p: Operands) -> Call:
    if not p.quantized or p.op.kind != "add" or p.activation:
        return None
    return requantizing(list(zip(p.inputs, p.case.inputs, strict=True)), p.out, p.case.outputs[0])


def has_leaner(case: Case) -> bool:
    op: Any = case.op
    return bool(op.kind == "add" and not op.activation)


EAGER = {
    "out=": _binary_into,
    "_add_relu": _add_relu,
    "folded scales": _folded_add,
    **{
        f"quantized, {e}": partial(_quantized_binary, engine=e)
        for e in ("x86", "onednn", "qnnpack")
    },
}
