from collections.abc import Sequence

import torch
from torch.nn import functional

from kernelproof.ops.pooling import Pooling
from kernelproof.tensors import TensorSpec
from kernelproof.validation.oracle import integers
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.padding import overhangs, pad_argument


def pooling(
    op: Pooling, image: torch.Tensor, specs: Sequence[TensorSpec]
) -> tuple[torch.Tensor, ...]:
    nchw = image if op.layout == "NCHW" else image.permute(0, 3, 1, 2)
    # torch pools an empty batch but no empty channel axis, so every plane is a batch item.
    planes = nchw.flatten(0, 1).unsqueeze(1)
    is_mean = op.kind != "max"
    results = (_mean(op, planes),) if is_mean else _maximum(op, planes, nchw.shape[1], specs[0])
    values, *indices = (r.reshape(*nchw.shape[:2], *r.shape[2:]) for r in results)
    outputs = (activated(op.activation, values), *indices)
    return outputs if op.layout == "NCHW" else tuple(o.permute(0, 2, 3, 1) for o in outputs)


def _window(op: Pooling, planes: torch.Tensor) -> tuple[int, int]:
    return op.kernel or (planes.shape[2], planes.shape[3])


def _padded(op: Pooling, planes: torch.Tensor, padding: float, beyond: float) -> torch.Tensor:
    padded = functional.pad(planes, pad_argument(op.pad), value=padding)
    if not op.ceil_mode:
        return padded
    extra = overhangs(op, planes.shape[2:], _window(op, planes))
    return functional.pad(padded, extra, value=beyond)


def _mean(op: Pooling, planes: torch.Tensor) -> torch.Tensor:
    def summed(padded: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(padded, _window(op, planes), op.stride, divisor_override=1)

    cells = planes.new_ones(1, 1, *planes.shape[2:])
    count = summed(_padded(op, cells, 0 if op.exclude_padding else 1, 0))
    if op.kind == "avg":
        return summed(_padded(op, planes, 0, 0)) / count
    return torch.sqrt(summed(_padded(op, planes.square(), 0, 0)) / count)


def _maximum(
    op: Pooling, planes: torch.Tensor, channels: int, spec: TensorSpec
) -> tuple[torch.Tensor, ...]:
    lowest = -torch.inf if spec.dtype.is_float else (spec.dtype.limits[0] - spec.zero_point)
    lowest = lowest * spec.scale if spec.dtype.is_quantized else lowest
    if planes.is_floating_point() and not op.indices:
        padded = _padded(op, planes, lowest, lowest)
        return (functional.max_pool2d(padded, _window(op, planes), op.stride),)
    # Ranks keep the order of every type, and lie above the padding even for -inf.
    if planes.is_floating_point():
        ranks = torch.unique(planes.nan_to_num(0, torch.inf, -torch.inf), return_inverse=True)[1]
        ranks = torch.where(planes.isnan(), torch.inf, ranks.double())
    else:
        ranks = torch.unique(integers.sort_key(planes), return_inverse=True)[1].double()
    padded = _padded(op, ranks, -1, -1)
    best, place = functional.max_pool2d_with_indices(padded, _window(op, planes), op.stride)
    count, _, height, width = planes.shape
    cell = (place // padded.shape[3] - op.pad.top) * width + place % padded.shape[3] - op.pad.left
    plane = torch.arange(count).view(count, 1, 1, 1)
    # A window that holds no cell takes the lowest value, from a place past all planes.
    cells = torch.cat([planes.flatten(), torch.tensor([lowest], dtype=planes.dtype)])
    values = integers.gathered(cells, torch.where(best < 0, -1, plane * height * width + cell))
    channel = plane % max(channels, 1)
    index = channel * height * width + cell if op.layout == "NCHW" else cell * channels + channel
    return (values, index) if op.indices else (values,)
