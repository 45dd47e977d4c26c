from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kernelproof.case import Case
from kernelproof.ops.window import span
from kernelproof.validation.bench.peers.torch_eager import Call, Operands, in_order
from kernelproof.validation.bench.peers.torch_ops.patches import patch_index
from kernelproof.validation.bench.peers.torch_plain import Function, to_nchw
from kernelproof.validation.oracle.im2col import with_bias
from kernelproof.validation.oracle.padding import pad_argument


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


def plain(case: Case) -> dict[str, Function]:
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


def _padded_image(p: Operands, wide: bool = False) -> tuple[Callable[[], object], Tensor, Tensor]:
    """The step that fills a workspace whose border is set once, the workspace, and the output.

    With `wide`, neighbouring NHWC channels move as one element of up to 16 bytes.
    """
    x, out, op = p.inputs[0], p.out, p.op
    image = padded(x, op, p.case.inputs[0].zero_point)
    if wide:
        types = (torch.complex128, torch.int64, torch.int32, x.dtype)
        dtype = next(t for t in types if x.shape[-1] * x.itemsize % t.itemsize == 0)
        x, image, out = x.view(dtype), image.view(dtype), out.view(dtype)
    source = to_nchw(x, op.layout)
    inside = to_nchw(image, op.layout)[:, :, op.pad.top :, op.pad.left :]
    return partial(inside[:, :, : source.shape[2], : source.shape[3]].copy_, source), image, out


def _strided_copy(p: Operands) -> Call:
    fill, image, out = _padded_image(p, wide=p.op.layout == "NHWC" and p.out.is_cuda)
    taps = windows(image, p.op)
    return partial(in_order, [fill, partial(out.view(taps.shape).copy_, taps)], lambda: p.out)


def _copy_by_tap(p: Operands) -> Call:
    if p.op.layout == "NHWC":
        return None
    fill, image, out = _padded_image(p)
    taps = windows(image, p.op)
    rows = out.view(taps.shape)
    places = [(..., y, x) for y in range(p.op.kernel.height) for x in range(p.op.kernel.width)]
    steps = [partial(rows[place].copy_, taps[place]) for place in places]
    return partial(in_order, [fill, *steps], lambda: p.out)


def _indexed(p: Operands, gather: bool) -> Call:
    fill, image, out = _padded_image(p, wide=p.op.layout == "NHWC")
    shape, places = patch_index(p.op, tuple(image.shape))
    index, source = torch.from_numpy(places).to(image.device), image.view(shape)
    rows = out.view(shape[0], len(places), shape[2])
    if gather:
        take = partial(torch.gather, source, 1, index[:, None].expand(rows.shape), out=rows)
    else:
        take = partial(torch.index_select, source.squeeze(2), 1, index, out=rows.squeeze(2))
    return partial(in_order, [fill, take], lambda: p.out)


def _unfold(p: Operands) -> Call:
    op, x = p.op, p.inputs[0]
    if op.layout == "NHWC" or not x.is_floating_point():
        return None
    window = op.kernel, op.dilation, (op.pad.top, op.pad.left), op.stride
    columns = p.out.transpose(-1, -2)
    return lambda: columns.copy_(functional.unfold(x, *window).view(columns.shape)).transpose(
        -1, -2
    )


EAGER = {
    "strided copy": _strided_copy,
    "a copy for each tap": _copy_by_tap,
    "unfold": _unfold,
    "gather": partial(_indexed, gather=True),
    "index_select": partial(_indexed, gather=False),
}
