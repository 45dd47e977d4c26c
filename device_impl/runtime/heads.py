"""What the built-in kernels of RoPE and attention work out in the same way."""

from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.tensors import Shape


def head_strides(tensor: DeviceTensor) -> Shape:
    """Along batch, head and position; 0 for an axis that the tensor lacks or repeats."""
    axes = zip(tensor.shape[:-1], tensor.strides[:-1], strict=True)
    return (0, 0, 0, *(stride * (extent > 1) for extent, stride in axes))[-3:]
