import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernelproof.case import Case
from kernelproof.validation.bench.peers.torch_eager import Call, Operands, in_order
from kernelproof.validation.bench.peers.torch_plain import Function, from_nchw, on_reals, to_nchw
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.storage import torch_type


def plain(case: Case) -> dict[str, Function]:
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
    return {"pool2d" if window else "reduction": on_reals(case, pooled)}


def _on_image(p: Operands, function: Callable[[Tensor], Tensor], x: Tensor) -> Call:
    """Calls a function of NCHW views, and stores its result in the row's layout if need be."""

    def call() -> Tensor:
        y = from_nchw(function(to_nchw(x, p.op.layout)), p.op.layout)
        return y if y.is_contiguous() else p.out.copy_(y)

    return None if p.activation or p.op.kind == "l2" else call


def _pool(p: Operands) -> Callable[[Tensor], Tensor]:
    op = p.op
    if op.kernel is None:
        maximum = op.kind == "max"
        adaptive = functional.adaptive_max_pool2d if maximum else functional.adaptive_avg_pool2d
        return lambda x: adaptive(x, 1)
    window = op.kernel, op.stride, (op.pad.top, op.pad.left)
    if op.kind == "max":
        return lambda x: functional.max_pool2d(x, *window, ceil_mode=op.ceil_mode)
    return lambda x: functional.avg_pool2d(x, *window, op.ceil_mode, not op.exclude_padding)


def _pool_as_stored(p: Operands) -> Call:
    return _on_image(p, _pool(p), p.inputs[0]) if p.quantized or not p.op.kernel else None


def _quantized_pool(p: Operands) -> Call:
    fits = p.quantized and not p.out.is_cuda and p.op.layout == "NHWC"
    return _on_image(p, _pool(p), p.quantized_inputs()[0]) if fits else None


def _channels_last_pool(p: Operands) -> Call:
    if p.op.layout != "NCHW":
        return None
    pool, moved = _pool(p), torch.empty_like(p.inputs[0], memory_format=torch.channels_last)
    return _on_image(p, lambda x: pool(moved.copy_(x)), p.inputs[0])


def _onednn_pool(p: Operands) -> Call:
    pool, fits = _pool(p), p.case.dtype == "F32" and not p.out.is_cuda
    return _on_image(p, lambda x: pool(x.to_mkldnn()).to_dense(), p.inputs[0]) if fits else None


def _reciprocal_counts(p: Operands) -> Tensor:
    """For each window of a plane, what turns its sum into its mean."""
    ones = torch.ones_like(to_nchw(p.inputs[0], p.op.layout)[:1, :1]).contiguous()
    window = p.op.kernel, p.op.stride, (p.op.pad.top, p.op.pad.left), p.op.ceil_mode
    return _pool(p)(ones) / functional.avg_pool2d(ones, *window, divisor_override=1)


def _taps(op: Any, axis: int, source: Tensor, target: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each tap along an axis of NCHW views, the results that it reaches and what it adds."""
    stride, size, results = op.stride[axis], source.shape[2 + axis], target.shape[2 + axis]
    for shift in range(-op.pad[2 * axis], op.kernel[axis] - op.pad[2 * axis]):
        first, end = max(0, -(shift // stride)), min(results, (size - 1 - shift) // stride + 1)
        taken = source.movedim(2 + axis, 0)[first * stride + shift :: stride][: end - first]
        yield target.narrow(2 + axis, first, end - first), taken.movedim(0, 2 + axis)


def _separable_pool(p: Operands) -> Call:
    op, is_max = p.op, p.op.kind == "max"
    if op.kernel is None or op.kind == "l2" or (p.quantized and not is_max):
        return None
    x, out = to_nchw(p.inputs[0], op.layout), to_nchw(p.out, op.layout)
    rows = torch.empty_like(x[:, :, : out.shape[2]])
    combine: Any = torch.maximum if is_max else torch.add
    steps: list[Callable[[], object]] = []
    for axis, (source, target) in enumerate([(x, rows), (rows, out)]):
        taps = sorted(_taps(op, axis, source, target), key=lambda tap: -tap[0].numel())
        (whole, first), *others = taps
        if others and others[0][0].shape == whole.shape:
            steps.append(partial(combine, first, others.pop(0)[1], out=whole))
        else:
            steps.append(partial(whole.copy_, first))
        steps += [partial(combine, part, taken, out=part) for part, taken in others]
    steps += [] if is_max else [partial(out.mul_, _reciprocal_counts(p))]
    return partial(in_order, steps, p.activate)


def _pool_by_convolution(p: Operands) -> Call:
    op = p.op
    if op.kind != "avg" or op.kernel is None or p.quantized:
        return None
    channels = to_nchw(p.out, op.layout).shape[1]
    ones, factors = p.out.new_ones(channels, 1, *op.kernel), _reciprocal_counts(p)
    window = op.stride, (op.pad.top, op.pad.left), 1, channels
    return _on_image(
        p, lambda x: functional.conv2d(x, ones, None, *window).mul_(factors), p.inputs[0]
    )


def _is_global_mean(p: Operands) -> bool:
    return (p.op.kind, p.op.kernel, p.activation, p.quantized) == ("avg", None, None, False)


def _global_sum(p: Operands) -> Call:
    axes = p.op.layout.index("H"), p.op.layout.index("W")
    cells = math.prod(p.inputs[0].shape[axis] for axis in axes)
    if not _is_global_mean(p):
        return None
    return lambda: torch.sum(p.inputs[0], axes, keepdim=True, out=p.out).div_(cells)


def _global_product(p: Operands) -> Call:
    if not _is_global_mean(p):
        return None
    planes = to_nchw(p.inputs[0], p.op.layout).flatten(2).transpose(1, 2)
    batch, cells, _ = planes.shape
    weights, out = planes.new_full((batch, 1, cells), 1 / cells), p.out.view(batch, 1, -1)
    return lambda: torch.bmm(weights, planes, out=out).view(p.out.shape)


EAGER = {
    "pool2d on stored values": _pool_as_stored,
    "quantized pool2d": _quantized_pool,
    "through channels_last": _channels_last_pool,
    "oneDNN": _onednn_pool,
    "rows, then columns": _separable_pool,
    "depthwise convolution": _pool_by_convolution,
    "sum, out=": _global_sum,
    "product with a constant": _global_product,
}
