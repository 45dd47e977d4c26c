"""Activations that an op can apply to its result."""

import re
from collections.abc import Mapping
from numbers import Real

import attrs
import numpy as np

from kernelproof.dtypes import DType
from kernelproof.errors import InvalidConfiguration, require
from kernelproof.parameters import choice

# Each activation with the defaults of the parameters that it uses: a, or a and b.
ACTIVATIONS: Mapping[str, tuple[float, ...]] = {
    "identity": (),
    "linear": (1.0, 0.0),
    "relu": (),
    "bounded_relu": (6.0,),
    "lu_bounded_relu": (6.0, 0.0),
    "leaky_relu": (0.01,),
    "abs": (),
    "square": (),
    "sqrt": (),
    "logistic": (),
    "tanh": (1.0, 1.0),
    "soft_relu": (),
    "elu": (1.0,),
    "hard_swish": (),
    "gelu": (),
    "swish": (1.0,),
}
# F32's largest value as ids print it, which is a little above the value itself.
_LARGEST = float(str(np.finfo(np.float32).max))


@attrs.frozen(init=False)
class Activation:
    """A fused activation. `a` and `b` are F32 values that default to the usual function."""

    name: str
    a: float
    b: float

    def __init__(self, name: str, a: float | None = None, b: float | None = None) -> None:
        name = choice("activation", name, tuple(ACTIVATIONS))
        values = [0.0, 0.0]
        for index, default in enumerate(ACTIVATIONS[name]):
            given = (a, b)[index]
            value = default if given is None else given
            finite = isinstance(value, Real) and abs(value) <= _LARGEST
            require(finite, "activation parameters are finite numbers", a=a, b=b)
            values[index] = float(np.float32(value))
        if name.endswith("bounded_relu"):
            rule = f"a is the upper bound of {name} and cannot lie below the lower one"
            require(values[0] >= values[1], rule, a=values[0], lower=values[1])
        self.__attrs_init__(name, *values)

    def __str__(self) -> str:
        used = (self.a, self.b)[: len(ACTIVATIONS[self.name])]
        shown = ",".join(str(np.float32(value)).removesuffix(".0") for value in used)
        return f"{self.name}({shown})" if used else self.name


def as_activation(value: Activation | str | None) -> Activation | None:
    """An activation from its name, with any parameters in brackets: "elu(0.5)"."""
    if value is None or isinstance(value, Activation):
        return value
    name, *arguments = re.split(r"\s*[(,;]\s*", str(value).strip().removesuffix(")"))
    used = len(ACTIVATIONS[Activation(name).name])
    try:
        numbers = [float(argument) for argument in arguments if argument]
    except ValueError:
        raise InvalidConfiguration(f"activation parameters are numbers ({value!r})") from None
    require(len(numbers) <= used, f"{name} takes {used} parameters", activation=value)
    return Activation(name, *numbers)


def check_activation(activation: Activation | None, dtype: DType) -> None:
    require(
        activation is None or not dtype.is_integer,
        "an activation needs a float or quantized output",
        activation=activation,
        dtype=dtype,
    )
