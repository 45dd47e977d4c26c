"""torch in eager mode: the plain functions, and every faster way around them that we know.

A formulation takes the operands, does whatever depends on shapes alone, and returns the call that
is timed, or None where it does not apply.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.tensors import TensorSpec
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers import torch_plain as plain
from kernelproof.validation.bench.peers.patches import patch_index
from kernelproof.validation.bench.peers.torch_plain import from_nchw, to_nchw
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


_BY_OP: dict[str, dict[str, Callable[[Operands], Call]]] = defaultdict(dict)


def _formulation(title: str, *ops: str) -> Callable[[Callable[[Operands], Call]], None]:
    def register(function: Callable[[Operands], Call]) -> None:
        for op in ops:
            _BY_OP[op][title] = function

    return register


def formulations(case: Case, inputs: Sequence[Array], device: str, _threads: int) -> Formulations:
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
    if operands.quantized and device == "cpu" and _has_leaner_formulations(case):
        written = {}  # gigabytes of F32 temporaries, and slower than the others
    return written | {title: partial(set_up, f) for title, f in _BY_OP[case.op.name].items()}


def _has_leaner_formulations(case: Case) -> bool:
    op: Any = case.op
    adds = op.name == "elementwise" and op.kind == "add" and not op.activation
    return adds or op.name == "concatenate"


@_formulation("out=", "elementwise")
def _binary_into(p: Operands) -> Call:
    function = plain.binary_function(p.op.kind)
    if p.quantized or function is None:
        return None

    def call() -> Tensor:
        function(*p.inputs, out=p.out)
        return p.activate()

    return call


@_formulation("_add_relu", "elementwise")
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


for _engine in ("x86", "onednn", "qnnpack"):
    _formulation(f"quantized, {_engine}", "elementwise")(partial(_quantized_binary, engine=_engine))


def _requantizing(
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


@_formulation("folded scales", "elementwise")
def _folded_add(p: Operands) -> Call:
    if not p.quantized or p.op.kind != "add" or p.activation:
        return None
    return _requantizing(list(zip(p.inputs, p.case.inputs, strict=True)), p.out, p.case.outputs[0])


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


@_formulation("pool2d on stored values", "pooling")
def _pool_as_stored(p: Operands) -> Call:
    return _on_image(p, _pool(p), p.inputs[0]) if p.quantized or not p.op.kernel else None


@_formulation("quantized pool2d", "pooling")
def _quantized_pool(p: Operands) -> Call:
    fits = p.quantized and not p.out.is_cuda and p.op.layout == "NHWC"
    return _on_image(p, _pool(p), p.quantized_inputs()[0]) if fits else None


@_formulation("through channels_last", "pooling")
def _channels_last_pool(p: Operands) -> Call:
    if p.op.layout != "NCHW":
        return None
    pool, moved = _pool(p), torch.empty_like(p.inputs[0], memory_format=torch.channels_last)
    return _on_image(p, lambda x: pool(moved.copy_(x)), p.inputs[0])


@_formulation("oneDNN", "pooling")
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


@_formulation("rows, then columns", "pooling")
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
    return partial(_in_order, steps, p.activate)


def _in_order(steps: Sequence[Callable[[], object]], last: Callable[[], Tensor]) -> Tensor:
    for step in steps:
        step()
    return last()


@_formulation("depthwise convolution", "pooling")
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


@_formulation("sum, out=", "pooling")
def _global_sum(p: Operands) -> Call:
    axes = p.op.layout.index("H"), p.op.layout.index("W")
    cells = math.prod(p.inputs[0].shape[axis] for axis in axes)
    if not _is_global_mean(p):
        return None
    return lambda: torch.sum(p.inputs[0], axes, keepdim=True, out=p.out).div_(cells)


@_formulation("product with a constant", "pooling")
def _global_product(p: Operands) -> Call:
    if not _is_global_mean(p):
        return None
    planes = to_nchw(p.inputs[0], p.op.layout).flatten(2).transpose(1, 2)
    batch, cells, _ = planes.shape
    weights, out = planes.new_full((batch, 1, cells), 1 / cells), p.out.view(batch, 1, -1)
    return lambda: torch.bmm(weights, planes, out=out).view(p.out.shape)


_IM2COLS = ("im2col", "depthwise_im2col")


def _padded_image(p: Operands, wide: bool = False) -> tuple[Callable[[], object], Tensor, Tensor]:
    """The step that fills a workspace whose border is set once, the workspace, and the output.

    With `wide`, neighbouring NHWC channels move as one element of up to 16 bytes.
    """
    x, out, op = p.inputs[0], p.out, p.op
    image = plain.padded(x, op, p.case.inputs[0].zero_point)
    if wide:
        types = (torch.complex128, torch.int64, torch.int32, x.dtype)
        dtype = next(t for t in types if x.shape[-1] * x.itemsize % t.itemsize == 0)
        x, image, out = x.view(dtype), image.view(dtype), out.view(dtype)
    source = to_nchw(x, op.layout)
    inside = to_nchw(image, op.layout)[:, :, op.pad.top :, op.pad.left :]
    return partial(inside[:, :, : source.shape[2], : source.shape[3]].copy_, source), image, out


@_formulation("strided copy", *_IM2COLS)
def _strided_copy(p: Operands) -> Call:
    fill, image, out = _padded_image(p, wide=p.op.layout == "NHWC" and p.out.is_cuda)
    taps = plain.windows(image, p.op)
    return partial(_in_order, [fill, partial(out.view(taps.shape).copy_, taps)], lambda: p.out)


@_formulation("a copy for each tap", *_IM2COLS)
def _copy_by_tap(p: Operands) -> Call:
    if p.op.layout == "NHWC":
        return None
    fill, image, out = _padded_image(p)
    taps = plain.windows(image, p.op)
    rows = out.view(taps.shape)
    places = [(..., y, x) for y in range(p.op.kernel.height) for x in range(p.op.kernel.width)]
    steps = [partial(rows[place].copy_, taps[place]) for place in places]
    return partial(_in_order, [fill, *steps], lambda: p.out)


def _indexed(p: Operands, gather: bool) -> Call:
    fill, image, out = _padded_image(p, wide=p.op.layout == "NHWC")
    shape, places = patch_index(p.op, tuple(image.shape))
    index, source = torch.from_numpy(places).to(image.device), image.view(shape)
    rows = out.view(shape[0], len(places), shape[2])
    if gather:
        take = partial(torch.gather, source, 1, index[:, None].expand(rows.shape), out=rows)
    else:
        take = partial(torch.index_select, source.squeeze(2), 1, index, out=rows.squeeze(2))
    return partial(_in_order, [fill, take], lambda: p.out)


_formulation("gather", *_IM2COLS)(partial(_indexed, gather=True))
_formulation("index_select", *_IM2COLS)(partial(_indexed, gather=False))


@_formulation("unfold", *_IM2COLS)
def _unfold(p: Operands) -> Call:
    op, x = p.op, p.inputs[0]
    if op.layout == "NHWC" or not x.is_floating_point():
        return None
    window = op.kernel, op.dilation, (op.pad.top, op.pad.left), op.stride
    columns = p.out.transpose(-1, -2)
    return lambda: columns.copy_(functional.unfold(x, *window).view(columns.shape)).transpose(
        -1, -2
    )


@_formulation("cat, out=", "concatenate")
def _cat_into(p: Operands) -> Call:
    plain_copy = len({spec.quantization for spec in p.case.tensors}) == 1
    return partial(torch.cat, p.inputs, p.op.axis, out=p.out) if plain_copy else None


@_formulation("slice by slice", "concatenate")
def _into_slices(p: Operands) -> Call:
    slices, spec = p.out.split([x.shape[p.op.axis] for x in p.inputs], p.op.axis), p.case.outputs[0]
    steps = [
        partial(part.copy_, x)
        if source.quantization == spec.quantization
        else _requantizing([(x, source)], part, spec)
        for part, x, source in zip(slices, p.inputs, p.case.inputs, strict=True)
    ]
    return partial(_in_order, steps, lambda: p.out)


@_formulation("quantized cat, channels_last", "concatenate")
def _quantized_cat(p: Operands) -> Call:
    if not p.quantized or p.out.is_cuda or p.out.ndim != 4 or p.op.axis % 4 != 3:
        return None
    parts = [to_nchw(x, "NHWC") for x in p.quantized_inputs()]
    quantization = p.case.outputs[0].quantization
    return lambda: from_nchw(torch.ops.quantized.cat(parts, 1, *quantization), "NHWC")


@_formulation("matmul, out=", "matmul")
def _matmul_into(p: Operands) -> Call:
    if p.quantized or len(p.inputs) > 2:
        return None
    return partial(_in_order, [partial(torch.matmul, *p.inputs, out=p.out)], p.activate)
