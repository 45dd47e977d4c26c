"""Where a tensor's elements lie in memory."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.parameters import NO_PAD, Pad
from kernelproof.tensors import Shape, TensorSpec

VIEWS = ("padded", "permuted", "stepped", "expanded", "reversed")


@attrs.frozen
class View:
    """How one tensor lies in memory. `order` and `steps` speak of its last axes."""

    pad: Pad = NO_PAD
    """The unused elements around the two axes that are innermost in memory."""
    order: Shape = ()
    """The axes from the outermost in memory to the innermost: (1, 0) is a transposed matrix."""
    steps: Shape = ()
    """As in a slice: 2 takes every other index, -1 runs backwards, and 0 repeats one."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """Those of `VIEWS` that apply."""
        applies = (
            any(self.pad),
            list(self.order) != sorted(self.order),
            any(abs(step) > 1 for step in self.steps),
            0 in self.steps,
            any(step < 0 for step in self.steps),
        )
        return tuple(kind for kind, holds in zip(VIEWS, applies, strict=True) if holds)

    def plainer(self) -> Iterator["View"]:
        """Views that are closer to dense, the boldest first."""
        changes: list[dict[str, Any]] = [{"pad": NO_PAD}, {"order": ()}, {"steps": ()}]
        changes += [{"order": (1, 0)}] * bool(self.order)
        for axis, step in enumerate(self.steps):
            for other in (1, abs(step), max(-1, min(step, 2))):
                changes.append({"steps": (*self.steps[:axis], other, *self.steps[axis + 1 :])})
        for side, count in self.pad._asdict().items():
            lower = (n for n in (0, 1, count // 2, count - 1) if 0 <= n < count)
            changes += [{"pad": self.pad._replace(**{side: n})} for n in lower]
        views = (View(), *(attrs.evolve(self, **change) for change in changes))
        return (view for view in dict.fromkeys(views) if view != self)

    def shortest(self, rank: int) -> "View":
        """For a tensor of this rank, without the leading axes that are as in a dense one."""
        order, steps = self._of_all_axes(rank)
        moved = next((axis for axis in range(rank) if order[axis] != axis), rank)
        stepped = next((axis for axis in range(rank) if steps[axis] != 1), rank)
        return View(self.pad, tuple(axis - moved for axis in order[moved:]), steps[stepped:])

    def layout(self, shape: Shape) -> tuple[Shape, int, int]:
        """Strides, the first element's offset and the whole extent, all in elements."""
        if not (self.order or self.steps):
            return padded_layout(shape, self.pad)
        order, steps = self._of_all_axes(len(shape))
        stored = tuple(shape[axis] * abs(steps[axis]) or min(shape[axis], 1) for axis in order)
        units, first, extent = padded_layout(stored, self.pad)
        strides = [0] * len(shape)
        for axis, unit in zip(order, units, strict=True):
            strides[axis] = steps[axis] * unit
            if all(shape):
                first -= min(strides[axis], 0) * (shape[axis] - 1)
                extent -= max(abs(steps[axis]) - 1, 0) * unit  # no gap follows the last index
        return tuple(strides), first, extent

    def as_stored(self, dtype: DType) -> "View":
        """The view of the stored array. A block type is stored as bytes, and padded in blocks."""
        if not dtype.is_block:
            return self
        left, right = (count * dtype.traits.block_bytes for count in self.pad[2:])
        return attrs.evolve(self, pad=self.pad._replace(left=left, right=right))

    def gap_bytes(self, spec: TensorSpec) -> int:
        """The memory that padding and steps add to such a tensor, even to an empty one."""
        extent = self.as_stored(spec.dtype).layout(spec.stored_shape)[2]
        return max(extent * spec.dtype.itemsize - spec.nbytes, 0)

    def with_axis(self, rank: int, place: int) -> "View":
        """For a tensor of this rank that gains an axis, which is as in a dense one."""
        order, steps = self._of_all_axes(rank)
        moved = [axis + (axis >= place) for axis in order]
        moved.insert(place, place)
        return View(self.pad, tuple(moved), (*steps[:place], 1, *steps[place:]))

    def with_whole_rows(self, rank: int) -> "View":
        """For rows of blocks, which are never taken apart: the last axis is as in a dense view."""
        order, steps = self._of_all_axes(rank)
        others = (axis for axis in order if axis != rank - 1)
        return View(self.pad, (*others, rank - 1), (*steps[:-1], 1))

    def repeated(self, values: Array) -> Array:
        """What the view can hold of these values: along an expanded axis, the first each time."""
        if 0 not in self.steps:
            return values
        steps = self._of_all_axes(values.ndim)[1]
        firsts = values[(*(slice(None if step else 1) for step in steps), ...)]
        return np.broadcast_to(firsts, values.shape).copy()

    def holds(self, values: Array) -> bool:
        return 0 not in self.steps or self.repeated(values).tobytes() == values.tobytes()

    def _of_all_axes(self, rank: int) -> tuple[Shape, Shape]:
        leading = rank - len(self.order)
        order = (*range(leading), *(axis + leading for axis in self.order if axis + leading >= 0))
        return order, ((1,) * rank + self.steps)[len(self.steps) :]


DENSE = View()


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
