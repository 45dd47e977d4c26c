"""What the built-in adapters of several backends work out in the same way."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelproof.activation import ACTIVATIONS, Activation
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.tensors import Shape


class Axis(NamedTuple):
    extent: int
    strides: Shape
    """One for each tensor."""


def merged(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    """The axes from the inside out, joined wherever every tensor runs on from one to the next."""
    axes: list[Axis] = []
    for extent, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if extent == 1:
            continue
        if axes and steps == [axes[-1].extent * step for step in axes[-1].strides]:
            axes[-1] = Axis(axes[-1].extent * extent, axes[-1].strides)
        else:
            axes.append(Axis(extent, tuple(steps)))
    return axes


def row_and_outer(shape: Sequence[int], *strides: Sequence[int]) -> tuple[Axis, list[Axis]]:
    """The longest row along which each tensor is contiguous or repeated, and the other axes."""
    axes = merged(shape, *strides)
    if axes and max(axes[0].strides) <= 1:
        return axes[0], axes[1:]
    return Axis(1, (1,) * len(strides)), axes


def channel_strides(rank: int, channel_axis: int | None) -> Shape:
    """The strides of a table with one entry for each channel, or with one for all."""
    return tuple(int(axis == channel_axis) for axis in range(rank))


def pieces(length: int, piece: int) -> int:
    """How many pieces cover a length."""
    return -(-length // piece)


def activation_fields(activation: Activation | None) -> tuple[int, float, float]:
    """Its place in `ACTIVATIONS`, and its two parameters."""
    activation = activation or Activation("identity")
    return list(ACTIVATIONS).index(activation.name), activation.a, activation.b


def as_matrices(
    a: DeviceTensor, b: DeviceTensor, out: DeviceTensor
) -> tuple[DeviceTensor, DeviceTensor, DeviceTensor]:
    """The tensors of a product, with a vector `a` as one row and a vector `b` as one column."""
    if len(b.shape) == 1:
        b, out = b[:, None], out[..., None]
    if len(a.shape) == 1:
        a, out = a[None], out[..., None, :]
    return a, b, out
