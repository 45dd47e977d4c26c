"""Ops as torch users write them, without side effects, for eager mode and for the compiler."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.nn import functional

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.ops.window import span
from kernelproof.tensors import TensorSpec
from kernelproof.validation.bench.peers import Ready
from kernelproof.validation.check.record import record_of
from kernelproof.validation.oracle import ask
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.im2col import with_bias
from kernelproof.validation.oracle.padding import pad_argument
from kernelproof.validation.oracle.storage import as_numpy, as_torch, torch_type

Function: TypeAlias = Callable[..., torch.Tensor]
ORACLE = "the op's oracle"

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.set_grad_enabled(False)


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


def padded(x: torch.Tensor, op: Any, value: float) -> torch.Tensor:
    """In the op's own layout."""
    channels = (0, 0) if op.layout == "NHWC" else ()
    return functional.pad(x, (*channels, *pad_argument(op.pad)), value=value)


def windows(image: torch.Tensor, op: Any) -> torch.Tensor:
    """A view of a padded image whose elements are in the order of an im2col's output."""
    view = to_nchw(image, op.layout)
    for axis in (0, 1):
        view = view.unfold(2 + axis, span(op.kernel[axis], op.dilation[axis]), op.stride[axis])
    view = view[..., :: op.dilation[0], :: op.dilation[1]]
    if op.name == "depthwise_im2col":
        return view.unsqueeze(2).expand(-1, -1, op.depth_multiplier, -1, -1, -1, -1)
    if op.layout == "NHWC":
        return view.permute(0, 2, 3, 4, 5, 1)
    return torch.unflatten(view, 1, (op.groups, -1)).permute(0, 1, 3, 4, 2, 5, 6)


def _converter(source: TensorSpec) -> Function:
    """From stored to real values. It closes over plain numbers, which the compiler can trace."""
    quantized, (scale, zero_point) = source.dtype.is_quantized, source.quantization
    return lambda x: (x.float() - zero_point) * scale if quantized else x


def _storer(spec: TensorSpec) -> Function:
    dtype, zero_point, (least, greatest) = torch_type(spec), spec.zero_point, spec.dtype.limits
    if not spec.dtype.is_quantized:
        return lambda y: y.to(dtype).contiguous()
    factor = 1 / spec.scale
    return lambda y: (
        ((y * factor).round() + zero_point).clamp(least, greatest).to(dtype).contiguous()
    )


def _on_reals(case: Case, function: Function) -> Function:
    converters, store = [_converter(spec) for spec in case.inputs], _storer(case.outputs[0])
    return lambda *inputs: store(function(*[c(x) for c, x in zip(converters, inputs, strict=True)]))


def _pooling(case: Case) -> dict[str, Function]:
    op: Any = case.op
    layout, activation, pad = op.layout, op.activation, (op.pad.top, op.pad.left)
    window = (tuple(op.kernel), tuple(op.stride), pad) if op.kernel else None
    is_max, ceil_mode, count_padding = op.kind == "max", op.ceil_mode, not op.exclude_padding

    def pooled(x: torch.Tensor) -> torch.Tensor:
        x = to_nchw(x, layout)
        if window is None:
            y = x.amax((2, 3), keepdim=True) if is_max else x.mean((2, 3), keepdim=True)
        elif is_max:
            y = functional.max_pool2d(x, *window, ceil_mode=ceil_mode)
        else:
            y = functional.avg_pool2d(x, *window, ceil_mode, count_padding)
        return from_nchw(activated(activation, y), layout)

    if op.kind == "l2":
        return {}
    source, result = case.inputs[0], case.outputs[0]
    if is_max and source.dtype.itemsize == 1 and source == result.with_shape(source.shape):
        dtype = torch_type(result)  # F16 holds every code, and CUDA pools no integers
        return {"pool2d on F16": lambda x: pooled(x.half()).to(dtype).contiguous()}
    return {"pool2d" if window else "reduction": _on_reals(case, pooled)}


def _im2col(case: Case) -> dict[str, Function]:
    op: Any = case.op
    zero_point, (*outer, columns) = case.inputs[0].zero_point, case.outputs[0].shape
    shape, bias = (*outer, columns - op.bias), op.bias

    def strided_copy(x: torch.Tensor) -> torch.Tensor:
        rows = windows(padded(x, op, zero_point), op).reshape(shape)
        return with_bias(rows) if bias else rows.contiguous()

    functions: dict[str, Function] = {"pad and strided copy": strided_copy}
    source = case.inputs[0]
    if op.layout == "NHWC" and source.dtype.itemsize == 1 and source.shape[-1] % 4 == 0:
        word = int(np.full(4, zero_point, source.dtype.storage).view(np.int32)[0])
        functions["pad and strided copy, in words"] = lambda x: (
            windows(padded(x.view(torch.int32), op, word), op).reshape(*outer, -1).view(x.dtype)
        )
    return functions


def _concatenate(case: Case) -> dict[str, Function]:
    op: Any = case.op
    axis, result = op.axis, case.outputs[0]
    store = _storer(result)
    steps = [None if s.quantization == result.quantization else _converter(s) for s in case.inputs]

    def cat(*inputs: torch.Tensor) -> torch.Tensor:
        pairs = zip(steps, inputs, strict=True)
        return torch.cat([x if step is None else store(step(x)) for step, x in pairs], axis)

    return {"cat": cat}


def _matmul(case: Case) -> dict[str, Function]:
    op: Any = case.op

    def product(a: torch.Tensor, b: torch.Tensor, *bias: torch.Tensor) -> torch.Tensor:
        return activated(op.activation, a @ b + bias[0] if bias else a @ b)

    return {"matmul": _on_reals(case, product)}


def _conv2d(case: Case) -> dict[str, Function]:
    op: Any = case.op
    layout, activation = op.layout, op.activation
    window = tuple(op.stride), (op.pad.top, op.pad.left), tuple(op.dilation), op.groups

    def convolved(
        x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        y = functional.conv2d(to_nchw(x, layout), to_nchw(w, layout), bias, *window)
        return from_nchw(activated(activation, y), layout)

    return {"conv2d": _on_reals(case, convolved)}


def _softmax(case: Case) -> dict[str, Function]:
    op: Any = case.op
    return {"softmax": _on_reals(case, lambda x: torch.softmax(x, op.axis))}


def _elementwise(case: Case) -> dict[str, Function]:
    op: Any = case.op
    function, activation = binary_function(op.kind), op.activation
    if function is None:
        return _oracle(case)
    return {op.kind: _on_reals(case, lambda x, y: activated(activation, function(x, y)))}


def binary_function(kind: str) -> Function | None:
    """torch's own function for a kind of elementwise op."""
    names = {"min": "minimum", "max": "maximum", "power": "pow"}
    return (
        getattr(torch, names.get(kind, kind))
        if kind in (*names, "add", "sub", "mul", "div")
        else None
    )


def _oracle(case: Case) -> dict[str, Function]:
    op, oracle = case.op, record_of(case.op).oracle
    if oracle is None:
        return {}

    def result(*inputs: torch.Tensor) -> Any:
        given = ask(oracle, (op, *inputs), case.inputs)
        return given[0] if isinstance(given, tuple) else given

    return {ORACLE: _on_reals(case, result)}


_BY_OP = {
    "elementwise": _elementwise,
    "pooling": _pooling,
    "im2col": _im2col,
    "depthwise_im2col": _im2col,
    "concatenate": _concatenate,
    "matmul": _matmul,
    "conv2d": _conv2d,
    "softmax": _softmax,
}


def plain_functions(case: Case) -> dict[str, Function]:
    """By title. An op that has none here is timed through its oracle, in the case's own types."""
    if any(spec.channel_axis is not None for spec in case.tensors):
        return {}
    return _BY_OP.get(case.op.name, _oracle)(case)
