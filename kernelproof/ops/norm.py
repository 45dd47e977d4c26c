"""Layer norm and RMS norm."""

from numbers import Real
from typing import Any, ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.parameters import choice
from kernelproof.signature import Operand
from kernelproof.tensors import TensorSpec

KINDS = ("layer", "rms")


def _as_kind(value: str) -> str:
    return choice("kind", value, KINDS)


def _as_epsilon(value: float) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    rule = "epsilon must be a finite number that is not negative"
    require(is_number and 0 <= value <= DType.F32.limits[1], rule, epsilon=value)
    return float(value)


@attrs.frozen(cache_hash=True)
class Norm(Op):
    """`d / sqrt(mean(d * d) + epsilon) * weight + bias` over the last axis, for float types.

    In a "layer" norm d is `x - mean(x)`, and in an "rms" norm it is x. A row that holds NaN gives
    NaN. One whose squares overflow the accumulator, as an infinity does, may give anything.
    """

    inputs: ClassVar[Any] = {
        "x": "... n",
        "weight": Operand("n", optional=True),
        "bias": Operand("n", optional=True),
    }

    kind: str = attrs.field(converter=_as_kind)
    epsilon: float = attrs.field(default=1e-5, converter=_as_epsilon)

    def check_inputs(self, *inputs: TensorSpec) -> None:
        require(inputs[0].dtype.is_float, "norm needs a float type", dtype=inputs[0].dtype)

    def may_overwrite(self, index: int) -> bool:
        return index == 0
