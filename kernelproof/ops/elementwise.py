"""Binary elementwise ops."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelproof.activation import Activation, as_activation, check_activation
from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.parameters import choice
from kernelproof.signature import Operand
from kernelproof.tensors import Shape, TensorSpec

KINDS = ("add", "sub", "mul", "div", "min", "max", "squared_diff", "power", "prelu", "and", "or")


def _as_kind(value: str) -> str:
    return choice("kind", value, KINDS)


def _as_overflow(value: str) -> str:
    return choice("overflow", value, ("wrap", "saturate"))


def _as_int_division(value: str) -> str:
    return choice("int_division", value, ("trunc", "floor"))


def kind_takes(kind: str, dtype: DType) -> bool:
    if kind in ("and", "or"):
        return dtype.is_integer
    return kind != "power" or not dtype.is_integer


@attrs.frozen(cache_hash=True)
class Elementwise(Op):
    """`kind` of each pair of elements, after numpy's broadcasting, then the activation."""

    inputs: ClassVar[Any] = dict.fromkeys("ab", Operand("... n?", broadcast="... n"))
    outputs: ClassVar[Any] = {"out": "... n?"}

    kind: str = attrs.field(converter=_as_kind)
    overflow: str = attrs.field(default="wrap", converter=_as_overflow)
    activation: Activation | None = attrs.field(default=None, converter=as_activation)
    int_division: str = attrs.field(default="trunc", converter=_as_int_division)

    def check_inputs(self, *inputs: TensorSpec) -> None:
        dtype = inputs[0].dtype
        types = "a float or quantized" if self.kind == "power" else "a plain integer"
        require(kind_takes(self.kind, dtype), f"{self.kind} needs {types} type", dtype=dtype)
        check_activation(self.activation, dtype)

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [np.broadcast_shapes(*(spec.shape for spec in inputs))]

    def may_overwrite(self, index: int) -> bool:
        return True
