import torch
from torch.nn import functional

from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.ops.im2col import Im2Col
from kernelproof.validation.oracle import integers
from kernelproof.validation.oracle.padding import overhangs, pad_argument


def im2col(op: Im2Col, image: torch.Tensor) -> torch.Tensor:
    taps = unfolded(op, image if op.layout == "NCHW" else image.permute(0, 3, 1, 2))
    batch, channels, window, positions = taps.shape
    if op.layout == "NHWC":
        rows = taps.permute(0, 3, 2, 1).flatten(2)
    else:
        grouped = taps.reshape(batch, op.groups, channels // op.groups * window, positions)
        rows = grouped.transpose(2, 3).squeeze(1)
    return with_bias(rows) if op.bias else rows


def unfolded(op: Im2Col | DepthwiseIm2Col, nchw: torch.Tensor) -> torch.Tensor:
    """(N, C, KH * KW, P). `unfold` takes floats alone, so it unfolds positions, not values."""
    batch, channels, height, width = nchw.shape
    cells = height * width
    plane = torch.arange(cells, dtype=torch.float64).view(1, 1, height, width)
    plane = functional.pad(plane, pad_argument(op.pad), value=cells)
    if op.ceil_mode:
        reach = [(k - 1) * d + 1 for k, d in zip(op.kernel, op.dilation, strict=True)]
        extra = overhangs(op, (height, width), reach)
        plane = functional.pad(plane, extra, value=cells)
    places = functional.unfold(plane, op.kernel, op.dilation, 0, op.stride)[0].long()
    planes = torch.cat([nchw.flatten(2), nchw.new_zeros(batch, channels, 1)], dim=2)
    starts = torch.arange(batch * channels).view(batch, channels, 1, 1) * (cells + 1)
    return integers.gathered(planes, starts + places)


def with_bias(rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([rows, rows.new_ones(*rows.shape[:-1], 1)], dim=-1)
