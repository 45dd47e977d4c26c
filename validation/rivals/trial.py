"""What a rival definition works with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array
from kernelproof.reference.calculator import Calculator
from kernelproof.reference.expected import Expected
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.question import Question

_LEAST_NARROW_ERROR = 2.0**-16  # a 32nd of one rounding in F16 or TF32


@attrs.frozen(eq=False)
class Trial:
    """A failed case, with the right first output and the kernel's."""

    question: Question
    arithmetic: Arithmetic
    expected: Expected
    actual: Array
    reference: Callable[[Question, Arithmetic], tuple[Expected, ...]]

    @property
    def op(self) -> Any:
        return self.question.op

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.question.inputs

    @property
    def output(self) -> TensorSpec:
        return self.question.outputs[0]

    @property
    def calc(self) -> Calculator:
        return Calculator(self.arithmetic, self.inputs[0].dtype)

    def redo(
        self,
        op: Any = None,
        inputs: Sequence[Tensor] | None = None,
        output: TensorSpec | None = None,
        **facts: Any,
    ) -> Expected:
        """The reference's result for another op, other tensors or other facts of arithmetic."""
        outputs = (output or self.output, *self.question.outputs[1:])
        question = Question(op or self.op, tuple(inputs or self.inputs), outputs)
        return self.reference(question, self.arithmetic.overridden(facts))[0]

    def narrowed(self, **facts: Any) -> Expected | None:
        """For a type of 11 bits. Its wide bounds admit any small error, but explain none."""
        if not self.inputs[0].dtype.is_float:
            return None
        right = self.expected.value.astype(float)
        errors = np.nan_to_num(np.abs(self.actual.astype(float) - right), nan=0.0)
        typical = np.median(np.abs(np.nan_to_num(right)))
        return self.redo(**facts) if errors.max() >= _LEAST_NARROW_ERROR * typical else None


Rival: TypeAlias = Callable[[Trial], Expected | list[Expected] | None]
Rivals: TypeAlias = Mapping[str, Rival]
