"""What the bugs that hold for every op work with. Unlike an op's own, they see the wrong output."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.check.piece import Piece

_NARROW_ROUNDING = 2.0**-11  # in F16 or TF32
_LEAST_NARROW_ERROR = _NARROW_ROUNDING / 32
_ENOUGH_ERRORS = 16


@attrs.frozen(eq=False)
class WrongOutput:
    """A failed case, with the right output and the kernel's."""

    piece: Piece
    arithmetic: Arithmetic
    expected: Expected
    actual: Array
    reference: Callable[[Piece, Arithmetic], tuple[Expected, ...]]

    @property
    def op(self) -> Any:
        return self.piece.op

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.piece.inputs

    @property
    def output(self) -> TensorSpec:
        return self.piece.outputs[self.piece.output]

    def redo(
        self,
        op: Any = None,
        inputs: Sequence[Tensor] | None = None,
        output: TensorSpec | None = None,
        **facts: Any,
    ) -> Expected:
        """The reference's result for another op, other tensors or other facts of arithmetic."""
        outputs, index = list(self.piece.outputs), self.piece.output
        outputs[index] = output or self.output
        piece = Piece(op or self.op, tuple(inputs or self.inputs), tuple(outputs))
        return self.reference(piece, self.arithmetic.overridden(facts))[index]

    def narrowed(self, **facts: Any) -> Expected | Literal[False] | None:
        """For a type of 11 bits. Its wide bounds admit any small error, but explain none."""
        if not self.inputs[0].dtype.is_float:
            return None
        right = self.expected.value.astype(float)
        errors = np.nan_to_num(self.actual.astype(float) - right, posinf=np.inf, neginf=-np.inf)
        if _is_unlike_rounding((errors / right)[~self.expected.admits(self.actual)]):
            return False
        typical = np.median(np.abs(np.nan_to_num(right)))
        return self.redo(**facts) if np.abs(errors).max() >= _LEAST_NARROW_ERROR * typical else None


def _is_unlike_rounding(relative_errors: Array) -> bool:
    """Roundings scatter. A wrong constant moves all results alike, or a little and one way."""
    if relative_errors.size < _ENOUGH_ERRORS or not np.isfinite(relative_errors).all():
        return False
    least, greatest = relative_errors.min(), relative_errors.max()
    largest = max(abs(least), abs(greatest))
    alike = greatest - least < largest / 10
    return bool(alike or (least * greatest > 0 and largest < _NARROW_ROUNDING / 2))


NumericBug: TypeAlias = Callable[[WrongOutput], Expected | list[Expected] | Literal[False] | None]
"""Gives its results, False if the output rules it out, or None if it does not apply."""
