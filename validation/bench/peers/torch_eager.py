"""torch in eager mode: the plain functions, and every faster way around them that we know.

A formulation takes the operands, does whatever depends on shapes alone, and returns the call that
is timed, or None where it does not apply.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs
import torch
from torch import Tensor

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.tensors import TensorSpec
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers import torch_plain as plain
from kernelproof.validation.bench.peers.torch_reference import by_reference
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.storage import torch_type

Call: TypeAlias = Callable[[], Tensor] | None
_SPOILT = 0x5B


@attrs.frozen
class Operands:
    case: Case
    op: Any
    inputs: list[Tensor]
    out: Tensor

    @property
    def quantized(self) -> bool:
        return self.case.dtype.is_quantized

    @property
    def activation(self) -> str | None:
        return self.op.activation and str(self.op.activation.name)

    def quantized_inputs(self) -> list[Tensor]:
        """As the tensors that torch's quantized operators take."""
        pairs = zip(self.inputs, self.case.inputs, strict=True)
        return [torch._make_per_tensor_quantized_tensor(x, *s.quantization) for x, s in pairs]

    def activate(self) -> Tensor:
        if self.activation == "relu":
            return self.out.relu_()
        return activated(self.op.activation, self.out)


def formulations(case: Case, inputs: Sequence[Array], device: str, _threads: int) -> Formulations:
    if case.op.estimated:
        return by_reference(case, inputs, device, lambda reference: reference)
    spec = case.outputs[0]
    out = torch.empty(spec.shape, dtype=torch_type(spec), device=device)
    operands = Operands(case, case.op, plain.on_device(case, inputs, device), out)

    def set_up(formulation: Callable[[Operands], Call]) -> Ready | None:
        call = formulation(operands)
        return plain.ready(call, spec, partial(out.fill_, _SPOILT)) if call else None

    written = {
        title: partial(plain.ready, partial(function, *operands.inputs), spec)
        for title, function in plain.plain_functions(case).items()
    }
    own = plain.torch_file(case)
    if operands.quantized and device == "cpu" and "has_leaner" in own and own["has_leaner"](case):
        written = {}  # gigabytes of F32 temporaries, and slower than the others
    return written | {title: partial(set_up, f) for title, f in own.get("EAGER", {}).items()}


def requantizing(
    terms: Sequence[tuple[Tensor, TensorSpec]], out: Tensor, spec: TensorSpec
) -> Callable[[], Tensor]:
    """Stores the sum of quantized terms in few passes. The cast of unsigned codes rounds down."""
    factors = [term.scale / spec.scale for _, term in terms]
    offset = spec.zero_point - sum(
        f * t.zero_point for f, (_, t) in zip(factors, terms, strict=True)
    )
    unsigned = spec.dtype.limits[0] == 0
    total = torch.empty(out.shape, device=out.device)
    start = torch.full((1,), offset + 0.5 * unsigned, device=out.device).expand(out.shape)

    def call() -> Tensor:
        for index, (factor, (x, _)) in enumerate(zip(factors, terms, strict=True)):
            torch.add(total if index else start, x, alpha=factor, out=total)
        return out.copy_((total if unsigned else total.round_()).clamp_(*spec.dtype.limits))

    return call


def in_order(steps: Sequence[Callable[[], object]], last: Callable[[], Tensor]) -> Tensor:
    for step in steps:
        step()
    return last()
