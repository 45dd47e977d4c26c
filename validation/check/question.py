"""An op applied to inputs, and ways to cut one that is too large to work out at once."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

from kernelproof.op import Op
from kernelproof.ops.parameters import UNIT, Pad, Pair
from kernelproof.ops.window import span, to_nchw
from kernelproof.tensors import Tensor, TensorSpec


@attrs.frozen(eq=False)
class Question:
    op: Any
    inputs: tuple[Tensor, ...]
    outputs: tuple[TensorSpec, ...]
    origin: tuple[int, ...] = ()
    """For a piece: where its outputs start within the whole ones."""

    @property
    def size(self) -> int:
        return sum(t.size for t in self.inputs) + sum(spec.size for spec in self.outputs)

    @property
    def window(self) -> Any:
        """The index of this piece in a whole output."""
        extents = self.outputs[0].shape
        return (*(slice(o, o + n) for o, n in zip(self.origin, extents, strict=False)), ...)

    def piece(
        self, axis: int, start: int, stop: int, op: Op, inputs: Sequence[Tensor]
    ) -> "Question":
        """The question whose answer is this range along an axis of the outputs."""
        shape = list(self.outputs[0].shape)
        origin = list(self.origin or [0] * len(shape))
        shape[axis], origin[axis] = stop - start, origin[axis] + start
        outputs = tuple(_sliced_spec(spec, shape, axis, start) for spec in self.outputs)
        return Question(op, tuple(inputs), outputs, tuple(origin))


Halves: TypeAlias = tuple[Question, Question] | None


def sliced(tensor: Tensor, axis: int | None, start: int, stop: int) -> Tensor:
    if axis is None:
        return tensor
    array = tensor.array[(*[slice(None)] * (axis % len(tensor.shape)), slice(start, stop))]
    return Tensor.of(array, _sliced_spec(tensor.spec, array.shape, axis, start))


def _sliced_spec(spec: TensorSpec, shape: Sequence[int], axis: int, start: int) -> TensorSpec:
    if spec.channel_axis != axis % len(shape):
        return spec.with_shape(shape)
    scale, zero = (values[start : start + shape[axis]] for values in spec.quantization)
    return TensorSpec(tuple(shape), spec.dtype, scale, zero, spec.channel_axis)


def halves_along(question: Question, axis: int, input_axes: Sequence[int | None]) -> Halves:
    """Cut an output axis, and with it an axis of each input; None leaves that input whole."""
    extent = question.outputs[0].shape[axis]
    if extent < 2:
        return None

    def half(start: int, stop: int) -> Question:
        pairs = zip(question.inputs, input_axes, strict=True)
        inputs = [sliced(tensor, cut, start, stop) for tensor, cut in pairs]
        return question.piece(axis, start, stop, question.op, inputs)

    return half(0, extent // 2), half(extent // 2, extent)


def broadcast_halves(question: Question, whole_axes: Sequence[int] = ()) -> Halves:
    """Cut the first axis that allows it, for inputs that broadcast against the output."""
    shape = question.outputs[0].shape
    for axis in range(-len(shape), 0):
        if shape[axis] > 1 and not {axis, axis + len(shape)} & set(whole_axes):
            cut = [len(t.shape) >= -axis and t.shape[axis] > 1 for t in question.inputs]
            return halves_along(question, axis, [axis if is_cut else None for is_cut in cut])
    return None


def row_halves(question: Question, kernel: Pair, axis: int) -> Halves:
    """Cut between two rows of windows, which lie along this axis of the output."""
    op, (image, *others) = question.op, question.inputs
    height = to_nchw(image.shape, op.layout)[2]
    reach = span(kernel.height, getattr(op, "dilation", UNIT).height)
    stride, (top, bottom, left, right) = op.stride.height, op.pad
    rows = (top + height + bottom - reach) // stride + 1
    upper_end = (rows // 2 - 1) * stride + reach - top
    lower_start = rows // 2 * stride - top
    if rows < 2 or not (0 < upper_end <= height and 0 <= lower_start < height):
        return None
    extent, image_axis = question.outputs[0].shape[axis], op.layout.index("H")
    size = to_nchw(image.shape, op.layout)[2:]
    all_rows = op.output_extent(*size).height if hasattr(op, "kernel") else rows
    middle = extent // all_rows * (rows // 2)
    upper = (
        op.replace(pad=Pad(top, 0, left, right)),
        [sliced(image, image_axis, 0, upper_end), *others],
    )
    lower_image = sliced(image, image_axis, lower_start, height)
    lower = op.replace(pad=Pad(0, bottom, left, right)), [lower_image, *others]
    return question.piece(axis, 0, middle, *upper), question.piece(axis, middle, extent, *lower)
