"""Binary elementwise ops."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar

import attrs

from kernelproof.dtypes import DType
from kernelproof.errors import require
from kernelproof.op import Op
from kernelproof.ops.activation import Activation, as_activation, check_activation
from kernelproof.ops.parameters import choice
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


def broadcast_shape(first: Shape, second: Shape) -> Shape:
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))
    require(
        all(a == b or 1 in (a, b) for a, b in pairs),
        "the shapes do not broadcast",
        first=first,
        second=second,
    )
    return tuple(b if a == 1 else a for a, b in reversed(pairs))


@attrs.frozen(cache_hash=True)
class Elementwise(Op):
    """`kind` of each pair of elements, after numpy's broadcasting, then the activation."""

    arity: ClassVar[tuple[int, int | None]] = (2, 2)

    kind: str = attrs.field(converter=_as_kind)
    overflow: str = attrs.field(default="wrap", converter=_as_overflow)
    activation: Activation | None = attrs.field(default=None, converter=as_activation)
    int_division: str = attrs.field(default="trunc", converter=_as_int_division)

    def outputs(self, *inputs: TensorSpec) -> TensorSpec:
        x, y = inputs
        require(x.dtype == y.dtype, "the inputs must have one type", first=x.dtype, second=y.dtype)
        types = "a float or quantized" if self.kind == "power" else "a plain integer"
        require(kind_takes(self.kind, x.dtype), f"{self.kind} needs {types} type", dtype=x.dtype)
        check_activation(self.activation, x.dtype)
        return x.with_shape(broadcast_shape(x.shape, y.shape))

    def leading_shapes(self, *inputs: TensorSpec) -> Sequence[Shape]:
        return [broadcast_shape(inputs[0].shape, inputs[1].shape)]

    def broadcasts(self, *inputs: TensorSpec) -> bool:
        return inputs[0].shape != inputs[1].shape

    def may_overwrite(self, index: int) -> bool:
        return True
