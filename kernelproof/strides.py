"""Where a tensor's elements lie in memory."""

from kernelproof.parameters import Pad
from kernelproof.tensors import Shape


def padded_layout(shape: Shape, pad: Pad) -> tuple[Shape, int, int]:
    """Strides, the first element's offset and the whole extent, all in elements."""
    *outer, height, width = (1, 1, *shape)
    row = pad.left + width + pad.right
    strides, extent = [row, 1], (pad.top + height + pad.bottom) * row
    for count in reversed(outer):
        strides.insert(0, extent)
        extent *= count
    return tuple(strides[2:]), pad.top * row + pad.left, extent


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> Shape:
    """A tensor's strides among `rank` axes: 0 where it is repeated."""
    own = (0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
    return (*[0] * (rank - len(shape)), *own)
