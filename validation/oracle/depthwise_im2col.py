import torch

from kernelproof.ops.depthwise_im2col import DepthwiseIm2Col
from kernelproof.validation.oracle.im2col import unfolded, with_bias


def depthwise_im2col(op: DepthwiseIm2Col, image: torch.Tensor) -> torch.Tensor:
    rows = unfolded(op, image).transpose(2, 3)
    rows = torch.stack([rows] * op.depth_multiplier, dim=2).flatten(1, 2)
    return with_bias(rows) if op.bias else rows
