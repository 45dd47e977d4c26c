from collections.abc import Sequence

import torch
from torch.nn import functional

from kernelproof.ops.conv2d import Conv2d
from kernelproof.tensors import TensorSpec
from kernelproof.validation.oracle.activation import activated
from kernelproof.validation.oracle.padding import pad_argument
from kernelproof.validation.oracle.products import biased_product


def conv2d(op: Conv2d, *tensors: torch.Tensor, specs: Sequence[TensorSpec]) -> torch.Tensor:
    def channels_last(image: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        if op.layout == "NHWC":
            image, weights = image.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2)
        return _convolved(op, functional.pad(image, pad_argument(op.pad)), weights).movedim(1, -1)

    total = activated(op.activation, biased_product(channels_last, tensors, specs))
    return total if op.layout == "NHWC" else total.movedim(-1, 1)


def _convolved(op: Conv2d, image: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    if weights.numel():
        image, weights = image.contiguous(), weights.contiguous()
        return functional.conv2d(image, weights, None, op.stride, 0, op.dilation, op.groups)
    # torch takes no empty weights, so one plane of the same size stands in for the shape.
    plane, kernel = (torch.zeros(1, 1, *tensor.shape[2:]) for tensor in (image, weights))
    extent = functional.conv2d(plane, kernel, None, op.stride, 0, op.dilation).shape[2:]
    return image.new_zeros(len(image), len(weights), *extent)
