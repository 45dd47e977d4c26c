"""An op applied to inputs: a whole case, or a piece of one that is too large to judge at once."""

from collections.abc import Sequence
from typing import Any

import attrs

from kernelproof.op import Cut
from kernelproof.tensors import Shape, Tensor, TensorSpec


@attrs.frozen(eq=False)
class Piece:
    op: Any
    inputs: tuple[Tensor, ...]
    outputs: tuple[TensorSpec, ...]
    origins: tuple[Shape, ...] = ()
    """For a piece: where each output starts within the whole one."""
    output: int = 0
    """The output that `origin` and `window` speak of."""

    @property
    def size(self) -> int:
        return sum(t.size for t in self.inputs) + sum(spec.size for spec in self.outputs)

    @property
    def names(self) -> Sequence[str]:
        """Of the inputs and then the outputs, if the op gives them any."""
        names: Sequence[str] = self.op.tensor_names(*(tensor.spec for tensor in self.inputs))
        return names

    @property
    def origin(self) -> Shape:
        return self.origins[self.output] if self.origins else ()

    @property
    def window(self) -> Any:
        """The index of this piece in the whole output."""
        return self._window(self.output)

    def parts_of(self, outputs: Sequence[Any]) -> list[Any]:
        """Its part of each whole output."""
        return [output[self._window(index)] for index, output in enumerate(outputs)]

    def inputs_within(self, cuts: Sequence[Cut | None]) -> tuple[Tensor, ...]:
        return tuple(t.sliced(*c) if c else t for t, c in zip(self.inputs, cuts, strict=True))

    def _window(self, output: int) -> Any:
        origin, extents = self.origins[output] if self.origins else (), self.outputs[output].shape
        return (*(slice(o, o + n) for o, n in zip(origin, extents, strict=False)), ...)
