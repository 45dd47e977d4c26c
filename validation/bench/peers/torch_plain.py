"""What ops need when they are written as torch users write them, without side effects."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.tensors import TensorSpec
from kernelproof.validation.bench.peers import Ready
from kernelproof.validation.check.defining import definition_of, file_of
from kernelproof.validation.oracle import ask
from kernelproof.validation.oracle.storage import as_numpy, as_torch, torch_type

Function: TypeAlias = Callable[..., torch.Tensor]
ORACLE = "the op's oracle"

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False


def on_device(case: Case, inputs: Sequence[Array], device: str) -> list[torch.Tensor]:
    return [
        as_torch(array, spec).to(device, copy=True)
        for array, spec in zip(inputs, case.inputs, strict=True)
    ]


def ready(call: Function, spec: TensorSpec, spoil: Callable[[], object] = lambda: None) -> Ready:
    def result() -> Array:
        spoil()
        output = call()
        if not output.is_contiguous():
            raise ValueError("leaves its result in another layout")
        stored = output.int_repr() if output.is_quantized else output
        if stored.dtype != torch_type(spec):
            raise ValueError(f"gives {stored.dtype}")
        return as_numpy(stored, spec)

    return Ready(call, result)


def to_nchw(x: torch.Tensor, layout: str) -> torch.Tensor:
    return x if layout == "NCHW" else x.permute(0, 3, 1, 2)


def from_nchw(x: torch.Tensor, layout: str) -> torch.Tensor:
    return x if layout == "NCHW" else x.permute(0, 2, 3, 1)


def converter(source: TensorSpec) -> Function:
    """From stored to real values. It closes over plain numbers, which the compiler can trace."""
    quantized, (scale, zero_point) = source.dtype.is_quantized, source.quantization
    return lambda x: (x.float() - zero_point) * scale if quantized else x


def storer(spec: TensorSpec) -> Function:
    dtype, zero_point, (least, greatest) = torch_type(spec), spec.zero_point, spec.dtype.limits
    if not spec.dtype.is_quantized:
        return lambda y: y.to(dtype).contiguous()
    factor = 1 / spec.scale
    return lambda y: (
        ((y * factor).round() + zero_point).clamp(least, greatest).to(dtype).contiguous()
    )


def on_reals(case: Case, function: Function) -> Function:
    converters, store = [converter(spec) for spec in case.inputs], storer(case.outputs[0])
    return lambda *inputs: store(function(*[c(x) for c, x in zip(converters, inputs, strict=True)]))


def by_oracle(case: Case) -> dict[str, Function]:
    op, oracle = case.op, definition_of(case.op).oracle
    if oracle is None:
        return {}

    def result(*inputs: torch.Tensor) -> Any:
        given = ask(oracle, (op, *inputs), case.inputs)
        return given[0] if isinstance(given, tuple) else given

    return {ORACLE: on_reals(case, result)}


def torch_file(case: Case) -> dict[str, Any]:
    return file_of("validation.bench.peers.torch_ops", case.op.name)


def plain_functions(case: Case) -> dict[str, Function]:
    """By title. An op that has none here is timed through its oracle, in the case's own types."""
    if any(spec.channel_axis is not None for spec in case.tensors):
        return {}
    return dict(torch_file(case).get("plain", by_oracle)(case))
